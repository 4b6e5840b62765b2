import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { select } from "../../../test/support/demand.ts";
import { usePasses } from "../../../test/support/use-passes.ts";
import { readSettings } from "../../settings/store.ts";
import { ttlOf, ttlsOf } from "../forecast/ttl/ttls.ts";
import { traceFunnel } from "../ingest/funnel.ts";
import { connectQueryLog } from "../ingest/query-log.ts";
import { checkProfile } from "./profile.ts";

const { world, application, manual } = await usePasses();

const PROFILE = {
  tag: {
    project: "org.id",
    query: "request",
    cache_hit: "cached",
    ours: { source: "warmer" },
    ignore: { source: ["api", "export"] },
  },
  shape_ignores: ["range", "filter.page"],
  warm: {
    headers: { "x-api-key": "{token}" },
    body: { org: "{project_id}", request: "{query}", source: "warmer", force: "{force}" },
    cached: "meta.cached",
  },
};
const use = (profile: object) => world.configure({ ...application.env, APPLICATION_JSON: JSON.stringify(profile) });
const logged = (count: number, comment: object | string) =>
  world
    .runs(0, {}, count)
    .map((row) => ({ ...row, comment: typeof comment === "string" ? comment : JSON.stringify(comment) }));
const selected = async () =>
  (await select(world)).map(({ project_id, demand, query }) => `${project_id} ${demand} ${query}`);

test("another application is selected by its profile alone, whatever JSON its queries are", async () => {
  const tagged = (request: unknown, rest = {}) => ({ org: { id: 0 }, request, ...rest });
  await world.addLog(
    logged(3, tagged({ range: 7, filter: { page: 1, on: "a" } })),
    logged(1, tagged({ filter: { on: "a", page: 2 }, range: 30 }, { cached: true })),
    logged(3, tagged("SELECT 'a'")),
    logged(2, tagged('{"a":1}')),
    logged(1, tagged({ filter: { on: "b" } })),
    ...["warmer", "api", "export"].map((source) => logged(9, tagged({ filter: { on: "b" } }, { source }))),
    logged(9, tagged(null)),
    world.runs(1, { kind: "WebQ" }, 9),
  );
  use(PROFILE);
  expect(await selected()).toEqual([
    '0 4 {"range":7,"filter":{"page":1,"on":"a"}}',
    `0 3 "SELECT 'a'"`,
    '0 2 "{\\"a\\":1}"',
  ]);
});

test("each query reaches the application as it was logged", async () => {
  const queries = [
    String.raw`{"q":"{token} {query} {project_id} $& $' $1 😀 \u00e9 \u0000 \/ \\","n":9007199254740993, "x": 1.0,"e":1E2}`,
    '"{token}"',
    '["{force}"]',
  ];
  await world.addLog(...queries.map((query) => logged(2, `{"org": {"id": "$&\\"😀"}, "request": ${query}}`)));
  use(PROFILE);
  application.misbehave = () => Response.json({ meta: { cached: false } });
  expect(await manual()).toMatchObject({ warmed: 3 });
  for (const query of queries) {
    expect(application.requests).toContainEqual({
      project: '$&"😀',
      authorization: null,
      text: `{"org":"$&\\"😀","request":${query},"source":"warmer","force":false}`,
    });
  }
});

test("a key of the query's name that comes earlier in the comment is not taken for it", async () => {
  await world.addLog(logged(2, { org: { id: 1, request: { other: 1 } }, request: { mine: 1 } }));
  use(PROFILE);
  expect(await selected()).toEqual(['1 2 {"mine":1}']);
});

test.each(["1st a'b a`b) -- {x:String} é 😀\n", "\\", "null", "http\\.route"])(
  "the name and value %j stay text in SQL",
  async (odd) => {
    const key = odd.replace("\\.", ".");
    const tagged = (rest = {}, page = 1) => ({ [key]: "p", [`q${key}`]: { [key]: page, kind: `${odd}!` }, ...rest });
    await world.addLog(
      logged(1, tagged()),
      logged(1, tagged({}, 2)),
      logged(5, tagged({ [`o${key}`]: odd })),
      logged(5, tagged({ by: `x${odd}` })),
    );
    use({
      tag: { project: odd, query: `q${odd}`, ours: { [`o${odd}`]: odd }, ignore: { by: { ends_with: odd } } },
      shape_ignores: [odd],
    });
    expect(await select(world)).toMatchObject([{ project_id: "p", demand: 2 }]);
    expect((await traceFunnel(await world.reader(), await readSettings(world.db), world.time)).steps.at(-1).rows).toBe(
      2,
    );
  },
);

test("a change of tags starts the counts and the selection afresh; a change of the request, or a copy of PostHog's, does not", async () => {
  const scope = (profile?: object) =>
    connectQueryLog({ ...world.host.env, APPLICATION_JSON: JSON.stringify(profile) }).scope;
  const postHog = JSON.parse(readFileSync("packages/warming/application/posthog.json", "utf8"));
  expect(scope({ ...postHog, warm: PROFILE.warm })).toBe(scope());
  expect(scope({ ...PROFILE, shape_ignores: PROFILE.shape_ignores.toReversed() })).toBe(scope(PROFILE));
  expect(new Set([scope(), scope(PROFILE), scope({ ...PROFILE, shape_ignores: [] })]).size).toBe(3);

  await world.addLog(world.runs(1, { kind: "WebQ" }, 2));
  expect(await select(world)).toHaveLength(1);
  use(PROFILE);
  world.cut("clickhouse");
  await expect(select(world, { orExpired: true })).rejects.toThrow(/^ClickHouse/);
});

const withTag = (tag: object) => ({ ...PROFILE, tag: { ...PROFILE.tag, ...tag } });
const withWarm = (warm: object) => ({ ...PROFILE, warm: { ...PROFILE.warm, ...warm } });
test.each([
  [withTag({ ours: undefined }), "tag.ours: is required"],
  [withTag({ ours: {} }), "must name a tag"],
  [withTag({ project: "org..id" }), "tag.project: must be a dotted path"],
  [withTag({ ignore: { source: [] } }), "tag.ignore.source: "],
  [withTag({ ignores: {} }), 'tag: Unrecognized key: "ignores"'],
  [withWarm({ body: { key: "{token}", q: "{query}" } }), "warm.body.key: {token} may stand in headers only"],
  [withWarm({ body: { q: "{query}", url: "/{project_id}" } }), "warm.body.url: a placeholder must be the whole value"],
  [withWarm({ body: { q: "{query}", org: "{project}" } }), "warm.body.org: {project} is not one of"],
  [withWarm({ body: { card: "{qeury.card}" } }), "warm.body.card: {qeury.card} is not one of"],
  [withWarm({ jwt: { claims: { role: "{query.}" } } }), "warm.jwt.claims.role: {query.} is not one of"],
  [withWarm({ jwt: { claims: { exp: "{query.until}" } } }), "warm.jwt.claims: may not hold iat or exp"],
  [withWarm({ jwt: { claims: {} }, headers: {} }), "warm.headers: must hold {token}"],
  [withWarm({ method: "get" }), 'warm.method: must be "POST", "PUT" or "GET"'],
  [withWarm({ method: "GET" }), "warm.body: cannot go with a GET"],
  [withWarm({ headers: { q: "{qeury.card}" } }), "warm.headers.q: may hold only"],
  [withWarm({ headers: { q: "{query}" } }), "warm.headers.q: may hold only"],
  [withWarm({ cached: undefined }), "warm: needs `cached`"],
  [withWarm({ pending: {} }), "warm.pending: must name at least one path"],
  [{ ...PROFILE, fresh: "1h" }, "fresh: must be a number of seconds"],
  [{ ...PROFILE, fresh: 30 }, "fresh.0.seconds: "],
  [{ ...PROFILE, fresh: [{ when: { plan: "free" }, seconds: 600 }] }, 'fresh.0.when: "plan" is neither the project'],
  [[], "expected object"],
])("a bad profile is refused by its field: %#", (profile, message) => {
  expect(() => checkProfile("app.json", profile)).toThrow(message);
});

test("a result's TTL is the setting's, or else that of the profile's first match, or else an hour", () => {
  const fresh = [
    { when: { "org.id": 7, "request.live": true }, seconds: 60 },
    { when: { "request.range": { ends_with: "d" } }, seconds: 7200 },
  ];
  const ttl = (profile: object, project: string, query: object, FRESH_SECONDS = null) =>
    ttlOf(ttlsOf(checkProfile("", profile), { FRESH_SECONDS }, undefined, null), project, JSON.stringify(query))
      .life_seconds;
  expect([
    ttl({ ...PROFILE, fresh }, "7", { live: true, range: "7d" }),
    ttl({ ...PROFILE, fresh }, "8", { live: true, range: "7d" }),
    ttl({ ...PROFILE, fresh }, "8", {}),
    ttl({ ...PROFILE, fresh: 900 }, "8", {}),
    ttl({ ...PROFILE, fresh }, "7", { live: true }, 300),
  ]).toEqual([60, 7200, 3600, 900, 300]);
});
