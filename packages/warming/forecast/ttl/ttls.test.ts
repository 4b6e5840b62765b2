// The TTLs, from a log through a selection to the planner and the commands.
import sql from "sql-template-tag";
import { beforeEach, expect, test } from "vitest";
import { simulate } from "../../../../test/judge/cache.ts";
import { DAY, fleetAsks } from "../../../../test/judge/fleet.ts";
import { forerunner } from "../../../../test/support/cli.ts";
import { select, selectWhole } from "../../../../test/support/demand.ts";
import { asRows, FIRST_DAY, SILENT_PROFILE } from "../../../../test/support/judged.ts";
import { range } from "../../../../test/support/random.ts";
import { usePasses } from "../../../../test/support/use-passes.ts";
import { checkCache, checkLogFilters } from "../../../doctor/cache.ts";
import { HOUR } from "../../../runtime/time.ts";
import { readSettings } from "../../../settings/store.ts";
import { connectQueryLog } from "../../ingest/query-log.ts";
import { forgetDemand } from "../../ingest/store.ts";
import { connectSelecting } from "../../select/make-selection.ts";
import { previewPass } from "../../send/warm-planner.ts";
import { measuredCost } from "../history.ts";
import { describeTtls } from "./describe.ts";
import { cacheTtl, readTtls } from "./ttls.ts";

const { world, application, pass } = await usePasses();
const asks = fleetAsks({ seed: "lives", projects: 25, start: FIRST_DAY, days: 14.5 });

beforeEach(async () => {
  application.logsAtOnce = false;
  await world.set({ WEB_ANALYTICS_WARMING_FRESH_SECONDS: null, WEB_ANALYTICS_WARMING_MIN_CHANCE: 0.05 });
});

const logOf = (judged) => world.addLog(asRows(simulate(asks, judged).log));
const ttls = async () => readTtls(world.db, connectQueryLog(world.host.env).profile, await readSettings(world.db));
const doctor = async () => checkCache(await world.reader(), world.db, await readSettings(world.db), world.time);
async function plannedTtls() {
  const { warms } = await previewPass(connectSelecting(world.host), { kind: "scheduled" });
  return new Set(warms.map(({ query, ttl }) => `${JSON.parse(query).interval ?? "other"} ${ttl}`));
}

test("a log with two TTLs keeps both: one as the profile says, and one shorter", { tags: "slow" }, async () => {
  const [hour, other] = [3600, 7200];
  await logOf({ ttl: ({ interval }) => (interval ? hour : other), twoQueries: true });
  expect(await plannedTtls()).toEqual(new Set([`hour ${hour}`, `other ${other}`]));
  expect((await ttls()).entries.filter(({ requests }) => requests)).toMatchObject([
    { log_shows: hour, from: "profile" },
    { log_shows: other, from: "log" },
  ]);
});

test("a TTL of an hour or more stands while the log cannot tell, and a shorter one lapses", {
  tags: "slow",
}, async () => {
  world.configure({ ...application.env, ...SILENT_PROFILE });
  const after = async (judged) => {
    await world.clickhouse("TRUNCATE TABLE query_log");
    await forgetDemand(world.db);
    if (judged) await logOf(judged);
    await select(world, { refresh: true });
    return describeTtls(await ttls());
  };
  expect(await after({ ttl: 600 })).toBe("Results are taken to last 10 minutes, as the log shows.");
  expect(await after(undefined)).toMatch(/1 hour, by default.*cannot tell/);
  expect(await after({ ttl: 7200 })).toMatch(/2 hours, as the log shows.$/);
  expect(await after(undefined)).toMatch(/2 hours, as the log shows.*last showed this clearly on 2026-03-16/);
});

test("one tenant who forces 30 refreshes leaves 40 others their warms, and a stored 'no cache' is ignored", async () => {
  const mornings = range(40).flatMap((project) =>
    range(14).flatMap((day) =>
      range(3).flatMap((n) =>
        world.runs(`p${project}`, { kind: "WebQ", n }, 1, {
          at: world.ago((day * 24 + 23.5) * HOUR - project * 9000 - day * 7000),
          ms: 2000,
        }),
      ),
    ),
  );
  const refreshes = range(30).flatMap((n) =>
    world.runs("impatient", WEB, 1, { at: world.ago(20 * HOUR - n * (n + 40) * 2000), ms: 2000 }),
  );
  await world.addLog(mornings, refreshes);
  world.advance(5 * 60_000);
  const due = async () =>
    (await previewPass(connectSelecting(world.host), { kind: "scheduled" })).warms.filter(
      ({ project_id }) => project_id !== "impatient",
    );
  expect(await due()).toHaveLength(120);

  const entries = [{ when: "{}", requests: 9, shows: 0, shown_at: world.time, doubt: null }];
  await world.db.run(sql`update cache_observation set observation = observation || ${JSON.stringify({ entries })}`);
  expect([(await due()).length, cacheTtl(await ttls())]).toEqual([
    120,
    { life_seconds: 21_600, from: "profile", log_shows: null },
  ]);
});

test("savings, status and doctor give the same TTL, in the same words", { tags: "slow" }, async () => {
  await world.addLog(asRows(simulate(asks, { ttl: 600 }).log.filter(({ time }) => time > FIRST_DAY + 10 * DAY)));
  // Most of a replay's work is to learn the forecast, which happens with each selection.
  await world.set({ WEB_ANALYTICS_WARMING_SELECTION_TTL_SECONDS: 7 * DAY });
  await select(world);
  const run = async (...args: string[]) => (await forerunner(args, world.commandEnv())).stdout;
  const [savings, status, text] = await Promise.all([run("savings", "--json"), run("status", "--json"), run("status")]);
  const { cache, assumes } = JSON.parse(savings).warming;
  expect([cache, JSON.parse(status).cache]).toEqual(Array(2).fill({ life_seconds: 600, from: "log", log_shows: 600 }));
  expect(assumes).toContain("10 minutes, as the log shows. The profile says 6 hours.");
  expect([text, (await doctor()).detail]).toEqual([expect.stringContaining(assumes), assumes]);
});

const WEB = { kind: "WebQ" };

test("rows of 2 ms with no flag and reads of ClickHouse's query cache are hits, and the query keeps its cost", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_DAYS: 2 });
  const hitsAt = (times: number[]) =>
    times.flatMap((at) => [
      ...world.runs(1, WEB, 1, { at, ms: 2 }),
      ...world.runs(2, WEB, 1, { at, ms: 40 }).map((row) => ({ ...row, fromQueryCache: true })),
    ]);
  await world.addLog(
    ...[1, 2].map((project) => world.runs(project, WEB, 1, { at: world.ago(8 * HOUR), ms: 3000 })),
    hitsAt(range(8).map((n) => world.ago((8 - n) * HOUR - 60_000))),
    world.runs(3, WEB, 2, { ms: 2 }),
  );
  const direct = await selectWhole(world);
  const histories = direct.projects.map(({ shapes }) => shapes[0].variants[0].history);
  expect(histories.map(measuredCost)).toEqual([3000, 3000, 2]);
  expect(direct.model.hits_seen).toBe(true);
  for (const { computed } of histories.slice(0, 2)) expect(computed).toEqual([[world.ago(8 * HOUR) / 1000, 3000]]);

  // The planner's read of the latest hours meets only hits.
  await world.set({ WEB_ANALYTICS_WARMING_MIN_CHANCE: 0, WEB_ANALYTICS_WARMING_FRESH_SECONDS: 3600 });
  await select(world);
  world.advance(3 * HOUR);
  await world.addLog(hitsAt(range(3).map((n) => world.ago(n * HOUR))));
  await pass();
  expect(await world.rows(sql`select project_id, cost_ms from warms order by 1`)).toEqual([
    { project_id: "1", cost_ms: 3000 },
    { project_id: "2", cost_ms: 3000 },
  ]);
});

test("neither one hit that survived a filter, nor one poller's hits, make the fleet one that logs them", async () => {
  await logOf({ ttl: 3600 });
  await world.addLog(
    world.runs("one", WEB, 1, { cache_hit: true }),
    world.runs("poller", WEB, 5000, { cache_hit: true }),
  );
  expect((await selectWhole(world)).model.hits_seen).toBe(false);
});

test("doctor finds the settings that leave queries out of the log, in our user and in the application's", async () => {
  const check = async () => (await checkLogFilters(await world.reader(), world.time)).detail;
  expect(await check()).toMatch(/^no query is left out/);
  world.userProfile += "&log_queries_probability=0.5";
  expect(await check()).toMatch(/^log_queries_probability is set/);

  world.userProfile = world.userProfile.replace("&log_queries_probability=0.5", "");
  await world.clickhouse(
    "ALTER TABLE query_log ADD COLUMN Settings Map(LowCardinality(String), LowCardinality(String)) DEFAULT map('log_queries_min_query_duration_ms', '100')",
  );
  await world.addLog(world.runs(1, WEB, 1, { at: world.ago(60_000) }));
  expect(await check()).toMatch(/^log_queries_min_query_duration_ms is 100/);
});

/** Stores these TTLs as those that the answers to our latest warms gave. Null is an answer that gave none. */
const answer = (...seconds: (number | null)[]) =>
  world.db.run(sql`
    insert into warm_variants (project_id, variant_id, outcome, tried_at, life_seconds)
    select '1', n::text, 'warmed', ${world.time}, ttl from unnest(${seconds}::int[]) with ordinality answers(ttl, n)`);

test("answers set the TTL only if most of them give one", async () => {
  await answer(43_200, 43_200, null, null);
  expect(cacheTtl(await ttls())).toMatchObject({ life_seconds: 21_600, from: "profile" });
});

test.each([
  [21_590, 21_590, "answer"],
  [43_200, 43_200, "answer"],
  // These are the TTLs of other entries.
  [3600, 21_600, "profile"],
  [86_400, 21_600, "profile"],
  [37, 21_600, "profile"],
])("under PostHog's profile, a median answer of %i s gives most requests %i", async (answered, life_seconds, from) => {
  await answer(answered, 5, 600_000, null);
  const found = await ttls();
  expect(cacheTtl(found)).toEqual({ life_seconds, from, log_shows: null });
  expect(describeTtls(found).includes("answers gave only")).toBe(answered === 37);
});

test("the TTL that the answers give is also the planner's, for a query that has had no answer of its own", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_MIN_CHANCE: 0 });
  await world.addLog(
    world.runs("fresh by the answers", WEB, 2, { at: world.ago(8 * HOUR), ms: 900 }),
    world.runs("expired", WEB, 2, { at: world.ago(13 * HOUR), ms: 900 }),
  );
  await answer(43_200);
  const { warms } = await previewPass(connectSelecting(world.host), { kind: "scheduled" });
  expect(warms).toMatchObject([{ project_id: "expired", ttl: 43_200 }]);
});
