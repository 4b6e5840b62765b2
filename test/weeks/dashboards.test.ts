// Dashboards as people really run them, held against the judge: dates that move, and logs with no tags.
import { expect, test } from "vitest";
import { obstaclesIn } from "../../packages/assessment/warming/obstacles.ts";
import { describeUnrounded } from "../../packages/warming/ingest/date-fields.ts";
import { simulate } from "../judge/cache.ts";
import { DAY, fleetAsks } from "../judge/fleet.ts";
import { withRanges } from "../judge/ranges.ts";
import { STYLES } from "../judge/sql.ts";
import { claimAndTruth, datedProfile, FIRST_DAY, liveWarms, replayLog, SILENT_PROFILE } from "../support/judged.ts";
import { useWorld } from "../support/use-world.ts";

const world = await useWorld();
const DAYS = 18;
const UNTIL = FIRST_DAY + DAYS * DAY;
const FLEET = { seed: "dashboards", projects: 20, start: FIRST_DAY, days: DAYS, pollers: 0 };

test("dates in any spelling keep nine tenths of the saving, and savings finds them unasked", {
  tags: "study",
}, async () => {
  const asks = fleetAsks(FLEET);
  world.configure(SILENT_PROFILE);
  const relative = await claimAndTruth(world, withRanges(asks, "relative"), { ttl: 3600 }, DAYS);
  const unlisted = await claimAndTruth(world, withRanges(asks, "epoch milliseconds"), { ttl: 3600 }, DAYS);
  expect([relative.savings.date_fields, unlisted.savings.date_fields]).toEqual([[], ["range.from", "range.to"]]);
  expect(unlisted.truth.share).toBeLessThan(0.2);
  expect(obstaclesIn(unlisted.savings)).toMatchObject([
    { notes: [expect.stringContaining('"dates": ["range.from","range.to"]')] },
  ]);

  world.configure(datedProfile("range"));
  for (const spelling of ["two days in a list", "ISO times with an offset"]) {
    const { savings, claim, truth } = await claimAndTruth(world, withRanges(asks, spelling), { ttl: 3600 }, DAYS);
    console.log(spelling, relative.truth.share, unlisted.truth.share, claim.waiting_saved, truth.share);
    expect([savings.cache.log_shows, savings.with_dates]).toEqual([3600, null]);
    expect(truth.share).toBeGreaterThan(0.9 * relative.truth.share);
    expect(Math.abs(claim.waiting_saved - truth.share)).toBeLessThan(0.05);
    expect(Math.abs(unlisted.savings.with_dates.waiting_saved - truth.share)).toBeLessThan(0.05);
  }
});

const inUtc = fleetAsks({ ...FLEET, projects: 12, zones: [0] });

async function estimate(style: string) {
  const [column, sqlOf] = STYLES[style];
  await world.addLog(
    simulate(inUtc, { ttl: 0 }).log.map((row, n) => {
      const untagged = { query: sqlOf(row), current_database: row.tags.team_id };
      return { id: `q${n}`, time: row.time * 1000, ms: row.ms, untagged };
    }),
  );
  const found = await replayLog(world, { until: new Date(UNTIL * 1000), days: DAYS, untagged: column });
  expect([found.savings.untagged.with_tenant, JSON.stringify(found)]).toEqual([
    1,
    expect.not.stringContaining("secret_column"),
  ]);
  return found.savings;
}

async function expectTrueEstimate(style: string) {
  const { from: since, lives: ttls, unrounded_share } = await estimate(style);
  const from = since / 1000;
  const waited = (ttl: number, warms = []) => simulate(inUtc, { ttl }, warms).waited(from, UNTIL).queries;
  for (const { seconds: ttl, cache_alone, with_warming } of ttls) {
    const [alone, warmed] = [[], await liveWarms(inUtc, { from, until: UNTIL, ttl })].map(
      (warms) => 1 - waited(ttl, warms) / waited(0),
    );
    console.log(style, ttl, cache_alone, alone, with_warming, warmed);
    // The SQL's dates change at midnight, where this application's own key does not. That shows only over a whole day.
    expect(Math.abs(cache_alone - alone)).toBeLessThan(ttl === DAY ? 0.07 : 0.03);
    expect(Math.abs(with_warming - warmed)).toBeLessThan(0.07);
  }
  expect(describeUnrounded(unrounded_share)).toBeUndefined();
}

const ESTIMATE = "an untagged log like %s's gives what a cache would save to 3 points, and with warming to 7";
test.each(["Plausible"])(ESTIMATE, expectTrueEstimate);
test.each(["Umami", "OpenPanel"])(ESTIMATE, { tags: "study" }, expectTrueEstimate);

test("one like Langfuse's names its unrounded times, and one like SigNoz's gives an estimate within its buckets", {
  tags: "study",
}, async () => {
  expect(obstaclesIn(await estimate("Langfuse")).at(-1).finding).toMatch(
    /^9\d% of the requests hold a time that is not rounded/,
  );
  await world.clickhouse("TRUNCATE TABLE query_log");
  const bucketed = simulate(inUtc, { ttl: 0 }).log.filter(({ time }) => time >= FIRST_DAY + 14.4 * DAY);
  const firsts = Map.groupBy(bucketed, (row) => row.tags.team_id + STYLES.SigNoz[1](row));
  const total = (rows: typeof bucketed) => rows.reduce((sum, { ms }) => sum + ms, 0);
  const truth = 1 - total([...firsts.values()].map(([first]) => first)) / total(bucketed);
  expect(Math.abs((await estimate("SigNoz")).lives[1].cache_alone - truth)).toBeLessThan(0.03);
});
