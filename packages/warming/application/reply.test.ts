// One HTTP response against a profile, with no server.
import { expect, onTestFinished, test, vi } from "vitest";
import { HOUR } from "../../runtime/time.ts";
import { readReply } from "./answer.ts";

const NOW = new Date("2026-03-16T12:00:00Z");
const IN_AN_HOUR = new Date("2026-03-16T13:00:00Z");
const PROFILE = {
  failed: ["error", "errors"],
  cached: "meta.cached",
  expires: "meta.expires",
  pending: { state: ["running"] },
};
const read = (response: Response, more = {}) => readReply({ ...PROFILE, ...more }, response, { now: () => NOW });

/** A text that arrives in pieces, as from a socket. */
function streamed(text: string) {
  const bytes = Buffer.from(text);
  const starts = Array.from({ length: Math.ceil(bytes.length / 65_536) }, (_, n) => n * 65_536);
  return new Response(ReadableStream.from(starts.map((start) => bytes.subarray(start, start + 65_536))));
}

const ROWS = `"rows":${JSON.stringify(Array(50_000).fill({ error: "a row's own", text: "é".repeat(60) }))}`;
const COMPUTED = '"meta":{"cached":false}';

test.each(
  [
    ["a long error", `{${COMPUTED},"error":"${"x".repeat(5_000_000)}"}`, "failed"],
    ["an error after the rows", `{${COMPUTED},${ROWS},"error":{"code":241}}`, "failed"],
    ["a list of errors after the rows", `{${COMPUTED},${ROWS},"errors":[{"code":241}]}`, "failed"],
    ["rows that break off with an exception", `{${COMPUTED},${ROWS.slice(0, -1)}\nCode: 241. DB::Exception`, "failed"],
    ["rows that break off", `{${COMPUTED},${ROWS.slice(0, -1)}`, "failed"],
    ["an exception after the document", `{${COMPUTED},${ROWS}}\nCode: 241. DB::Exception`, "failed"],
    ["rows with no `cached`", `{${ROWS}}`, "failed"],
    ["rows that are pending", `{${ROWS},"state":"running"}`, "pending"],
    ["rows from the cache", `{${ROWS},"meta":{"cached":true}}`, "already_fresh"],
    ["rows and an empty list of errors", `{${ROWS},${COMPUTED},"errors":[]}`, "warmed"],
  ].map(([title, text, kind]) => ({ title, text, kind })),
)("over 4 MB, $title is $kind", async ({ text, kind }) => {
  expect((await read(streamed(text))).kind).toBe(kind);
});

test("over 4 MB, `done` and the expiry are still read", async () => {
  const text = `{"log":"${"x".repeat(5_000_000)} ok","meta":{"expires":"${IN_AN_HOUR.toISOString()}"}}`;
  const reply = await read(streamed(text), { done: { log: [{ ends_with: " ok" }] } });
  expect(reply).toEqual({ kind: "warmed", expires: IN_AN_HOUR });
});

function useNewYork() {
  vi.stubEnv("TZ", "America/New_York");
  onTestFinished(() => void vi.unstubAllEnvs());
}

test.each([
  "2026-03-16T13:00:00",
  "2026-03-16 13:00:00.000000",
  "2026-03-16T13:00",
  "2026-03-16T13:00:00Z",
  "2026-03-16 13:00:00 UTC",
  "2026-03-16T15:00:00+02:00",
  "2026-03-16 08:00:00-05",
])("the expiry %s does not depend on this machine's time zone", async (expires) => {
  useNewYork();
  expect((await read(Response.json({ meta: { cached: false, expires } }))).expires).toEqual(IN_AN_HOUR);
});

test.each(["Mon, 16 Mar 2026 13:00:00 GMT", "Mon Mar 16 13:00:00 2026"])(
  "the Retry-After %s does not depend on this machine's time zone",
  async (date) => {
    useNewYork();
    expect((await read(new Response("", { status: 429, headers: { "retry-after": date } }))).waitMs).toBe(HOUR);
  },
);
