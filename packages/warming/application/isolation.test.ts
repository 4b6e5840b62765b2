// A tenant writes its own requests. Whatever they hold, a warm is for that tenant, and only its query differs.
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { usePasses } from "../../../test/support/use-passes.ts";
import { HOUR } from "../../runtime/time.ts";
import { connectApplication } from "./warm.ts";

const { world, application, manual } = await usePasses();

const BREAKS_OUT = '1,"org":"victim","request":{}';
const FRAGMENTS = [
  ...'"\\{}[],: \n\0😀',
  ...['"org":"victim"', '"request":', '"force":true', '"kind":"Q"', "{query}", "{project_id}", "{token}", "null", "1"],
  BREAKS_OUT,
];
const text = fc.string({ unit: fc.constantFrom(...FRAGMENTS), maxLength: 8 });
const request = fc.oneof(text, fc.array(text), fc.dictionary(text, text), fc.record({ kind: fc.constant("Q"), text }));

function useProfile(only: object) {
  const profile = {
    tag: { project: "org", query: "request", ours: { source: "warmer" }, only },
    warm: { body: { org: "{project_id}", force: "{force}", request: "{query}" }, cached: "cached" },
  };
  world.configure({ ...application.env, APPLICATION_JSON: JSON.stringify(profile) });
  application.misbehave = () => Response.json({ cached: false });
}
const twice = (comment: object) =>
  world.runs(0, {}, 2, { at: world.ago(2 * HOUR) }).map((row) => ({ ...row, comment: JSON.stringify(comment) }));

test.each([
  ["nothing", {}, () => true],
  ["a field that may be absent", { "request.async": ["", false] }, () => true],
  ["a field that must be there", { "request.kind": "Q" }, (one) => one.kind === "Q"],
])("no logged text changes anything in a warm but its query, when the profile asks for %s", async (_, only, counts) => {
  const requests = [BREAKS_OUT, ...(await fc.sample(request, { seed: 18, numRuns: 200 }))];
  useProfile(only);
  await world.addLog(...requests.map((one, n) => twice({ note: requests[n + 1], org: `t${n}`, request: one })));
  await manual();
  const sent = application.requests.map(({ project, text }) => [project, text]);
  const wanted = requests.flatMap((one, n) =>
    counts(one) ? [[`t${n}`, JSON.stringify({ org: `t${n}`, force: false, request: one })]] : [],
  );
  expect(wanted.length).toBeGreaterThan(20);
  expect(sent.sort()).toEqual(wanted.sort());
});

test("a text that is not one JSON value is never sent, wherever it was stored", async () => {
  useProfile({});
  const answer = await connectApplication(world.host)({ project_id: "7", query: BREAKS_OUT, force: false }, () => true);
  expect([answer.kind, application.requests]).toEqual(["unsendable", []]);
});
