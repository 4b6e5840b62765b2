// A warm in the application's own terms, as a server receives it.
import { createHmac } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import * as fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { sleep } from "../../runtime/host.ts";
import { configuredEndpoint } from "./request.ts";
import { connectApplication, namesProject } from "./warm.ts";

const SECRET = "the-signing-secret";
let [received, answer] = [[], {}];
const server = createServer(async (request, response) => {
  const { method, url, headers } = request;
  received.push({ method, url, headers, body: await text(request) });
  response.end(JSON.stringify(answer));
}).listen(0, "127.0.0.1");
await new Promise((resolve) => server.once("listening", resolve));
afterAll(() => void server.close());
const HOST = `127.0.0.1:${server.address().port}`;

const envOf = (WARM_URL: string, warm: object) => ({
  WARM_URL,
  WARM_TOKEN: SECRET,
  APPLICATION_JSON: JSON.stringify({
    tag: { project: "p", query: "q", ours: { by: "us" } },
    warm: { done: {}, ...warm },
  }),
});

async function send(path: string, warm: object, query: string, project_id = "7") {
  received = [];
  const host = { env: envOf(`http://${HOST}${path}`, warm), now: () => new Date(), sleep };
  const outcome = await connectApplication(host)({ project_id, query, force: false }, () => true);
  return { outcome, request: received[0] };
}

/** The claims' text, once the signature has been checked. */
function verified(authorization: string) {
  const [header, claims, signature] = authorization.replace("Bearer ", "").split(".");
  expect(signature).toBe(createHmac("sha256", SECRET).update(`${header}.${claims}`).digest("base64url"));
  expect(JSON.parse(Buffer.from(header, "base64url"))).toEqual({ alg: "HS256", typ: "JWT" });
  return Buffer.from(claims, "base64url").toString();
}

const FRAGMENTS = [
  ...'"\\{}[],:/?#&=@.% \r\n\0😀',
  "\ud800",
  "..",
  "%2e",
  "//elsewhere",
  '"tenant":"victim"',
  '"admin":true',
  "{token}",
  "{query.role}",
  "$&",
];
const hostile = fc.string({ unit: fc.constantFrom(...FRAGMENTS), maxLength: 4 });
const value = fc.oneof(
  hostile,
  hostile,
  fc.array(hostile, { maxLength: 2 }),
  fc.dictionary(hostile, hostile, { maxKeys: 2 }),
  fc.integer(),
);
const logged = fc.record(
  { tenant: value, card: value, role: value, body: value, filter: fc.record({ page: value }) },
  { requiredKeys: ["card", "body", "filter"] },
);

test("no logged text changes a warm's method, host, shape of path, other fields or other claims", async () => {
  const warm = {
    method: "PUT",
    jwt: { claims: { tenant: "{project_id}", role: "{query.role}", admin: false } },
    body: { query: "{query.body}", org: "{project_id}" },
  };
  const path = "/orgs/{project_id}/cards/{query.card}/run?page={query.filter.page}&mode=warm";
  const asText = (one: unknown) => (typeof one === "string" ? one : JSON.stringify(one));
  let sent = 0;
  await fc.assert(
    fc.asyncProperty(logged, fc.constantFrom(0, 1), async (query, indent) => {
      const { outcome, request } = await send(path, warm, JSON.stringify(query, null, indent));
      const [card, page] = [asText(query.card), asText(query.filter.page)];
      const canBeSent =
        "role" in query && !["", ".", ".."].includes(card) && card.isWellFormed() && page.isWellFormed();
      expect([outcome.kind, Boolean(request)]).toEqual(canBeSent ? ["warmed", true] : ["unsendable", false]);
      // A failure's text goes to the log, and names only the profile's placeholders.
      if (!canBeSent) return void expect(outcome.problem).toMatch(/^[\w ]*\{query[\w.]*\}[\w ,."]+$/);

      sent++;
      const [steps, search] = request.url.split("?");
      const [, , , , gotCard] = steps.split("/").map(decodeURIComponent);
      const parameters = new URLSearchParams(search);
      const isGiven = (got: string, given: unknown) =>
        expect(typeof given === "string" ? got : JSON.parse(got)).toEqual(given);
      expect([request.method, request.headers.host, steps.split("/").with(4, "")]).toEqual([
        "PUT",
        HOST,
        ["", "orgs", "7", "cards", "", "run"],
      ]);
      expect([[...parameters.keys()], parameters.get("mode")]).toEqual([["page", "mode"], "warm"]);
      isGiven(gotCard, query.card);
      isGiven(parameters.get("page"), query.filter.page);
      expect(JSON.parse(request.body)).toEqual({ query: query.body, org: "7" });
      const { iat, exp, ...claims } = JSON.parse(verified(request.headers.authorization));
      expect([claims, exp - iat]).toEqual([{ tenant: "7", role: query.role, admin: false }, 300]);
      expect(JSON.stringify(request)).not.toContain(SECRET);
    }),
    { seed: 33, numRuns: 400 },
  );
  expect(sent).toBeGreaterThan(150);
});

test("a field keeps its exact text, in the body, a claim and the URL, and a GET has no body", async () => {
  const query = '{"a.b": [0, {"id": 9007199254740993}], "body": {"2": 1.0, "1":"\\u00e9"}, "x": 1, "x": "last"}';
  const warm = { body: ["{query.body}", "{query.x}"], jwt: { claims: { id: "{query.a\\.b.1.id}" } } };
  const { request } = await send("/", warm, query);
  expect(request.body).toBe('[{"2": 1.0, "1":"\\u00e9"},"last"]');
  expect(verified(request.headers.authorization)).toContain('{"id":9007199254740993,');

  expect((await send("/q?query={query}&force={force}", { method: "GET" }, '{"a":1.0}')).request).toMatchObject({
    method: "GET",
    url: "/q?query=%7B%22a%22%3A1.0%7D&force=false",
    body: "",
    headers: expect.not.objectContaining({ "content-type": expect.anything() }),
  });
});

test("two fields cannot make a step of the path between them", async () => {
  expect(await send("/a/{query.0}{query.1}/b", {}, '[".","."]')).toMatchObject({
    outcome: { kind: "unsendable" },
    request: undefined,
  });
});

test("a JWT is good for an application whose clock is a minute behind ours", async () => {
  const { request } = await send("/", { body: "{query}", jwt: { claims: {} } }, "1");
  const { iat } = JSON.parse(verified(request.headers.authorization));
  expect(iat).toBeLessThanOrEqual(Date.now() / 1000 - 60);
});

const BY_NUMBER = { body: ["{query}", "{project_number}"], jwt: { claims: { tenant: "{project_number}" } } };

test("{project_number} is the project's id as a number, with all its digits", async () => {
  const { request } = await send("/", BY_NUMBER, "1", "9007199254740993");
  expect(request.body).toBe("[1,9007199254740993]");
  expect(verified(request.headers.authorization)).toContain('{"tenant":9007199254740993,');
  expect(namesProject(envOf("https://app.example/", BY_NUMBER))).toBe(true);
});

test.each(["acme", "007", "1e3", '1,"admin":true'])("the project %s is not sent as a number", async (project) => {
  const { outcome, request } = await send("/", BY_NUMBER, "1", project);
  expect(outcome.problem).toContain("needs a project whose id is an integer");
  expect(request).toBeUndefined();
});

test.each(["host", "Host", "content-length", "transfer-encoding", "expect"])("the header %s is refused", (name) => {
  const env = envOf("https://app.example/{query}", { headers: { [name]: "1" } });
  expect(() => configuredEndpoint(env)).toThrow(`warm.headers.${name}: cannot be set`);
});

test.each([
  ["/q?filter={query.filter}&id={query.id}&mode=warm", "/q?id=1&mode=warm"],
  ["/q?id={query.id}&range={query.id}-{query.to}", "/q?id=1"],
  ["/q?filter={query.a&b?}", "/q"],
  ["/q?empty={query.empty}&flag", "/q?empty=&flag"],
])("a parameter whose field is absent is left out: %s", async (template, url) => {
  const { request } = await send(template, { method: "GET" }, '{"id": 1, "empty": ""}');
  expect(request?.url).toBe(url);
});

test("an answer whose `cached` is null suggests `done`", async () => {
  answer = { is_cached: null };
  const { outcome } = await send("/", { body: "{query}", done: undefined, cached: "is_cached" }, "1");
  expect(outcome.problem).toMatch(/"is_cached", the profile's `cached`.*give the profile a `done`/);
});

test.each([
  ["https://app.example/cards/{qeury.card}", "WARM_URL: {qeury.card} is not one of"],
  ["https://app.example/{query}?key={token}", "WARM_URL: {token} is not one of"],
  ["https://{query.shard}.example/", "only in the path or the query string"],
  ["https://app.example{query}", "only in the path or the query string"],
  ["https:///{query.host}/warm", "only in the path or the query string"],
  ["https://app.example/#{query}", "only in the path or the query string"],
  ["https://app.example/{project_id}", 'warm.body: must hold "{query}" or a field of it'],
])("the URL %s is refused", (url, message) => {
  expect(() => configuredEndpoint(envOf(url, {}))).toThrow(message);
});
