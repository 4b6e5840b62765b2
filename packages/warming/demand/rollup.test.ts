import { beforeEach, expect, test } from "vitest";
import { plainShapes, randomLog, select } from "../../../test/support/demand.ts";
import { range, seeded } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { outage } from "../../../test/support/world.ts";
import { DAY, HOUR, MINUTE } from "../../runtime/time.ts";
import { readSettings } from "../../settings/store.ts";
import { measureCoverage } from "../evidence/coverage.ts";
import { lookbackStart } from "../selection/choose.ts";
import { connectQueryLog } from "./query-log.ts";
import { createRollup, roll } from "./rollup.ts";

const world = await useWorld();
const log = () => connectQueryLog(world.host.env);
const direct = () => ({ ...world.host, env: { ...world.host.env, ROLLUP: "off" } });
const rollNow = (days: number) =>
  roll(log(), lookbackStart(days, world.time), world.time, { minHours: 1, budgetMs: 600_000 });
const WEB = { kind: "WebOverviewQuery" };
beforeEach(() => createRollup(log()));

test.each(range(3))(
  "with late rows, repeated and interrupted rolls and an outage, it equals the direct scan and a plain count (seed %i)",
  async (seed) => {
    const random = seeded(seed);
    let days = 2;
    let written = world.ago(4 * DAY);
    let late = [];
    const all = [];
    for (const step of range(9)) {
      world.advance(step === 4 ? 2 * DAY : (21 + random.int(400)) * MINUTE);
      if (step === 7) days = 4;
      await world.set({ WEB_ANALYTICS_WARMING_DAYS: days });
      const recent = world.ago(20 * MINUTE);
      const rows = [
        ...late,
        ...randomLog(random, 150, written, recent),
        ...randomLog(random, 10, recent, world.ago(0)),
      ];
      written = world.ago(0);
      late = rows.filter(([, time]) => time > world.ago(15 * MINUTE) && random.chance(0.5));
      const arrived = rows.filter((row) => !late.includes(row));
      all.push(...arrived);
      await world.addLog(arrived);

      world.fault = async ({ body, pass }) => {
        if (!body.includes("INSERT INTO forerunner_demand") || random.chance(0.6)) return;
        // Lost before it ran, after it ran, or after only its first hours were written.
        const fate = random.pick([undefined, body, `${body} LIMIT 2`]);
        if (fate) expect((await pass({ body: fate })).status).toBe(200);
        return outage();
      };
      await Promise.allSettled([rollNow(days), rollNow(days)]);
      if (step % 2) world.fault = undefined;
      const rolled = await select(world, { refresh: true });
      expect(rolled).toEqual(await select(world, { refresh: true }, direct()));
      expect(rolled.map(({ project_id, demand, query }) => `${project_id} ${demand} ${query}`).sort()).toEqual(
        plainShapes(all, world.time, days)
          .filter(({ demand }) => demand >= 2)
          .map(({ project, demand, query }) => `${project} ${demand} ${query}`)
          .sort(),
      );
    }
    expect(world.reads("the rollup is incomplete").length).toBeGreaterThan(4);
  },
);

test("the lookback outlives the log, also for a variant whose text was stored weeks ago", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_DAYS: 3 });
  for (const _ of range(8)) {
    world.advance(3 * DAY);
    await world.addLog(world.runs(1, WEB, 2, { at: world.ago(DAY) }));
    await rollNow(3);
    await world.clickhouse("TRUNCATE TABLE query_log");
    expect(await select(world)).toMatchObject([{ demand: 2, query: JSON.stringify(WEB) }]);
  }
  // Coverage looks back further than the rollup reaches, and must still use what is there.
  expect(await measureCoverage(log(), await readSettings(world.db), world.time)).toMatchObject({
    runs_in_longest_lookback: 16,
  });
  expect(await world.clickhouse("SELECT sum(length(texts)) FROM forerunner_demand")).toBe("2");
});

test("a replica that lacks an hour or a text fails the scan, and does not shrink the selection", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_DAYS: 1 });
  await world.addLog(
    world.runs(1, WEB, 2, { at: world.ago(9 * HOUR) }),
    world.runs(1, WEB, 2, { at: world.ago(5 * HOUR) }),
  );
  await rollNow(1);
  await world.clickhouse("CREATE TABLE whole ENGINE = Memory AS SELECT * FROM forerunner_demand");
  for (const lagging of [
    "* FROM whole WHERE empty(variant_ids)",
    "* REPLACE (arrayMap(id -> id + 1, text_ids) AS text_ids) FROM whole",
  ]) {
    await world.clickhouse(`CREATE TABLE lagging ENGINE = Memory AS SELECT ${lagging}`);
    world.fault = ({ body, pass }) =>
      body.includes("The end mark") ? pass({ body: body.replaceAll("forerunner_demand", "lagging") }) : undefined;
    await expect(select(world)).rejects.toThrow(/THROW_IF/);
    await world.clickhouse("DROP TABLE lagging");
  }
});

test("a read-only user still gets a selection, and coverage is the same from either source", async () => {
  await world.addLog(randomLog(seeded(9), 300, world.ago(31 * DAY), world.ago(0)));
  await roll(log(), lookbackStart(30, world.time), new Date(world.ago(27 * DAY)), { minHours: 1, budgetMs: 600_000 });
  world.fault = ({ service, url, pass }) =>
    service === "clickhouse" ? pass({ url: new URL(`${url}&readonly=2`) }) : undefined;
  expect(await select(world)).toEqual(await select(world, { refresh: true }, direct()));
  expect(world.logs.join()).toContain("READONLY");
  const settings = await readSettings(world.db);
  expect(await measureCoverage(log(), settings, world.time)).toEqual(
    await measureCoverage(connectQueryLog(direct().env), settings, world.time),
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
  expect(await world.clickhouse("SELECT count() FROM forerunner_demand")).toBe("31");
});
