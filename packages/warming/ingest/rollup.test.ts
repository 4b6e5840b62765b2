import { readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { beforeEach, expect, test } from "vitest";
import { plainShapes, randomLog, select, selectWhole } from "../../../test/support/demand.ts";
import { range, seeded } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { outage } from "../../../test/support/world.ts";
import { insertData } from "../../hosts/local/clickhouse-engine.ts";
import { literal } from "../../runtime/clickhouse.ts";
import { DAY, HOUR, MINUTE } from "../../runtime/time.ts";
import { readSettings } from "../../settings/store.ts";
import { measureCoverage } from "../select/coverage.ts";
import { connectQueryLog } from "./query-log.ts";
import { roll } from "./roll.ts";
import { ROLLUP_TABLE } from "./rollup-format.ts";
import { migrateRollup } from "./rollup-table.ts";
import { lookbackStart } from "./spans.ts";

const world = await useWorld();
const log = () => connectQueryLog(world.host.env);
const direct = () => ({ ...world.host, env: { ...world.host.env, ROLLUP: "off" } });
const rollNow = async (days: number, now = world.time) =>
  roll(await world.reader(), lookbackStart(days, world.time), now, 600_000);
const WEB = { kind: "WebOverviewQuery" };
beforeEach(() => migrateRollup(log()));

test("with late rows, repeated and interrupted rolls and an outage, it equals the direct read and a plain count", {
  tags: "slow",
}, async () => {
  const random = seeded(0);
  let days = 1;
  let written = world.ago(2 * DAY);
  let late = [];
  const all = [];
  for (const step of range(5)) {
    world.advance(step === 2 ? DAY : (21 + random.int(400)) * MINUTE);
    if (step === 3) days = 2;
    await world.set({ WEB_ANALYTICS_WARMING_DAYS: days });
    const recent = world.ago(20 * MINUTE);
    const rows = [...late, ...randomLog(random, 150, written, recent), ...randomLog(random, 10, recent, world.ago(0))];
    written = world.ago(0);
    late = rows.filter(({ time }) => time > world.ago(15 * MINUTE) && random.chance(0.5));
    const arrived = rows.filter((row) => !late.includes(row));
    all.push(...arrived);
    await world.addLog(arrived);

    world.fault = async ({ body, pass }) => {
      if (!body.includes("INSERT INTO forerunner_demand") || random.chance(0.6)) return;
      // Lost before it ran, after it ran, or after only its first rows were written.
      const fate = random.pick([undefined, body, `${body} LIMIT 2`]);
      if (fate) expect((await pass({ body: fate })).status).toBe(200);
      return outage();
    };
    await Promise.allSettled([rollNow(days), rollNow(days)]);
    if (step % 2) world.fault = undefined;
    const whole = await selectWhole(world);
    const rolled = await select(world);
    expect(whole).toEqual(await selectWhole(world, { ROLLUP: "off" }));
    expect(rolled.map(({ project_id, demand, query }) => `${project_id} ${demand} ${query}`).sort()).toEqual(
      plainShapes(all, world.time, days)
        .filter(({ demand }) => demand >= 2)
        .map(({ project, demand, query }) => `${project} ${demand} ${query}`)
        .sort(),
    );
  }
  expect(world.reads("the rollup is incomplete").length).toBeGreaterThan(2);
});

test("the lookback outlives the log, also for a variant whose text was stored weeks ago", {
  tags: "slow",
}, async () => {
  await world.set({ WEB_ANALYTICS_WARMING_DAYS: 1 });
  for (const _ of range(4)) {
    world.advance(7 * DAY);
    await world.addLog(world.runs(1, WEB, 2, { at: world.ago(12 * HOUR) }));
    await rollNow(1);
    await world.clickhouse("TRUNCATE TABLE query_log");
    expect(await select(world)).toMatchObject([{ demand: 2, query: JSON.stringify(WEB) }]);
  }
  // Coverage looks back further than the rollup reaches, and must still use what is there.
  expect(await measureCoverage(await world.reader(), await readSettings(world.db), world.time)).toMatchObject({
    runs_in_longest_lookback: 8,
  });
  expect(await world.clickhouse(`SELECT count() FROM ${ROLLUP_TABLE} FINAL WHERE query != ''`)).toBe("1");
});

test("a replica that lacks a slice or a text fails the read, and does not shrink the selection", {
  tags: "slow",
}, async () => {
  await world.set({ WEB_ANALYTICS_WARMING_DAYS: 1 });
  await world.addLog(
    world.runs(1, WEB, 2, { at: world.ago(9 * HOUR) }),
    world.runs(1, WEB, 2, { at: world.ago(5 * HOUR) }),
  );
  await rollNow(1);
  for (const [lacks, message] of [
    ["kind != 3 OR slice % 3600 > 0", /THROW_IF/],
    ["query = ''", /lacks a query's text/],
  ] as const) {
    await world.clickhouse(`CREATE TABLE lagging AS ${ROLLUP_TABLE}`);
    await world.clickhouse(`INSERT INTO lagging SELECT * FROM ${ROLLUP_TABLE} WHERE ${lacks}`);
    world.fault = ({ body, pass }) =>
      /AS is_shape|AS text FROM/.test(body) ? pass({ body: body.replaceAll(ROLLUP_TABLE, "lagging") }) : undefined;
    await expect(select(world)).rejects.toThrow(message);
    await world.clickhouse("DROP TABLE lagging");
  }
});

test("a read-only user still gets a selection, and coverage is the same from either source", {
  tags: "slow",
}, async () => {
  await world.addLog(randomLog(seeded(9), 300, world.ago(31 * DAY), world.ago(0)));
  await rollNow(30, new Date(world.ago(29 * DAY)));
  world.fault = ({ service, url, pass }) =>
    service === "clickhouse" ? pass({ url: new URL(`${url}&readonly=2`) }) : undefined;
  expect(await select(world)).toEqual(await select(world, { refresh: true }, direct()));
  expect(world.logs.join()).toContain("READONLY");
  const settings = await readSettings(world.db);
  expect(await measureCoverage(await world.reader(), settings, world.time)).toEqual(
    await measureCoverage(await world.reader({ ROLLUP: "off" }), settings, world.time),
  );
});

test("the selector keeps the rollup up between selections", async () => {
  await world.set({
    WEB_ANALYTICS_WARMING_ENABLED: true,
    WEB_ANALYTICS_WARMING_DAYS: 1,
    WEB_ANALYTICS_WARMING_SELECTION_TTL_SECONDS: 604_800,
  });
  await world.fire("selector");
  world.advance(8 * HOUR);
  await world.fire("selector");
  expect(await world.clickhouse(`SELECT count() FROM ${ROLLUP_TABLE}`)).toBe(String(32 * 4 - 1));
});

test("the texts of one-offs are not read for a selection", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_DAYS: 1 });
  const asked = (n: number, count: number) =>
    world.runs(1, { ...WEB, n, filter: "x".repeat(1000) }, count, { at: world.ago(5 * HOUR) });
  await world.addLog(...range(5000).map((n) => asked(n, n % 100 ? 1 : 2)));
  await rollNow(1);
  world.userProfile += "&wait_end_of_query=1";
  expect(await select(world)).toHaveLength(50);
  const bytes = world.reads("AS text FROM").reduce((sum, { summary }) => sum + Number(summary.read_bytes), 0);
  expect([bytes > 50_000, bytes < 500_000]).toEqual([true, true]);
});

test("a rollup of version 1 is not used until its migration, which keeps every count even if it is interrupted", async () => {
  const { create, selection } = JSON.parse(readFileSync("test/fixtures/rollup-v1.json", "utf8"));
  await world.clickhouse(`DROP TABLE ${ROLLUP_TABLE}`);
  await world.clickhouse(create);
  await insertData("INSERT INTO forerunner_demand", "JSONEachRow", readFileSync("test/fixtures/rollup-v1.jsonl"), {
    database: world.database,
  });
  await world.set({ WEB_ANALYTICS_WARMING_DAYS: 2 });
  world.configure({ QUERY_LOG_TABLE: "query_log" });
  expect([await select(world), world.logs.join()]).toEqual([[], expect.stringContaining("migrate --rollup")]);

  for (const step of ["kind != 3", "kind = 3 AND (scope", "DROP TABLE"]) {
    world.cut("clickhouse", step);
    await expect(migrateRollup(log())).rejects.toThrow(/^ClickHouse/);
    world.fault = undefined;
    // Rolling the empty log now would mark its hours as done, and the migration would then pass them over.
    await rollNow(2);
  }
  await migrateRollup(log());
  expect(await world.clickhouse("SHOW TABLES LIKE 'forerunner%'")).toBe(ROLLUP_TABLE);
  expect(await select(world, { refresh: true })).toEqual(selection);
});

test("on a cluster the table is replicated to every node, and its DDL waits for their answers", async () => {
  const sent: { body: string; url: URL }[] = [];
  world.fault = (call) => (call.body.includes("CREATE TABLE") ? sent.push(call) && new Response("") : undefined);
  await migrateRollup(connectQueryLog({ ...world.host.env, QUERY_LOG_CLUSTER: "main" }));
  const [{ body, url }] = sent;
  expect(await world.clickhouse(`SELECT formatQuerySingleLine(${literal(body)})`)).toMatch(
    /ON CLUSTER main .* ReplicatedReplacingMergeTree\(/,
  );
  expect(Object.fromEntries(url.searchParams)).toMatchObject({
    wait_end_of_query: "1",
    distributed_ddl_output_mode: "throw",
  });
});

test("the selection's answer is read to its end before any text is fetched", { tags: "slow" }, async () => {
  await world.set({ WEB_ANALYTICS_WARMING_DAYS: 1 });
  await world.addLog(...range(2500).map((n) => world.runs(n + 1, WEB, 2, { at: world.ago(3 * HOUR) })));
  await rollNow(1);
  const order: string[] = [];
  world.fault = async ({ body, pass }) => {
    if (body.includes("AS text FROM")) order.push("texts");
    if (!body.includes("AS is_shape")) return;
    const answer = Buffer.from(await (await pass()).bytes());
    async function* slowly() {
      yield answer.subarray(0, -100);
      // Long enough for a reader that does not wait to ask for its first thousand texts.
      await setTimeout(1000);
      order.push("end");
      yield answer.subarray(-100);
    }
    return new Response(ReadableStream.from(slowly()));
  };
  expect(await select(world, { refresh: true })).toHaveLength(2500);
  expect(order).toEqual(["end", "texts", "texts", "texts"]);
});
