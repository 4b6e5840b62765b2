import sql from "sql-template-tag";
import { expect, test } from "vitest";
import { play, truthOf } from "../../../test/judge/cache.ts";
import { asksBehind, CACHES } from "../../../test/judge/caches.ts";
import { DAY, fleetAsks } from "../../../test/judge/fleet.ts";
import { projectDays } from "../../../test/support/holdout.ts";
import { asRows, FIRST_DAY, liveWarms } from "../../../test/support/judged.ts";
import { range } from "../../../test/support/random.ts";
import { usePasses } from "../../../test/support/use-passes.ts";
import { HOUR, MINUTE } from "../../runtime/time.ts";
import { readSettings } from "../../settings/store.ts";
import { holdoutShare, isWithheld } from "../forecast/holdout.ts";
import { KIND } from "../ingest/demand.ts";
import { connectQueryLog } from "../ingest/query-log.ts";
import { migrateRollup } from "../ingest/rollup-table.ts";
import { connectSelecting } from "../select/make-selection.ts";
import { compareDay, estimateSpared } from "./comparison.ts";
import { settleHoldoutDays } from "./holdout-days.ts";
import { payoffNote, readPayoff } from "./payoff.ts";
import { payoffOf } from "./settle.ts";

const { world, application, pass, addShapes } = await usePasses();
const [FROM, UNTIL] = [FIRST_DAY + 14 * DAY, FIRST_DAY + 21 * DAY];

/** What the holdout says was spared, and the truth, for each of `count` draws of the projects that are withheld. */
async function holdoutDraws(count: number, life: number, zones?: number[]) {
  const fleet = fleetAsks({ seed: "payoff", projects: 30, start: FIRST_DAY, days: 21, zones });
  const due = await liveWarms(fleet, { from: FROM, until: UNTIL, life });
  const asks = fleet.filter(({ at }) => at > FROM - 8 * DAY);
  const cold = play(asks, { life }).waited(FROM, UNTIL).queries;
  // The draw goes by a project's id, so new ids make a new draw.
  return range(count).map((seed) => {
    const made = due.filter(({ project, at }) => !isWithheld(`${project} ${seed}`, at, life, 0.25));
    const { log, waited } = play(asks, { life }, made);
    for (const { tags } of log) tags.team_id += ` ${seed}`;
    const found = estimateSpared(range(7).map((day) => compareDay(projectDays(log, FROM + day * DAY, 0.25))));
    return { ...found, truth: cold - waited(FROM, UNTIL).queries };
  });
}
const holdsTruth = ({ interval, truth }) => interval[0] < truth && truth < interval[1];

test("the holdout's interval holds the truth, and lies above zero", async () => {
  const [draw] = await holdoutDraws(1, 3600);
  expect(draw).toSatisfy(holdsTruth);
  expect(draw.interval[0]).toBeGreaterThan(0);
});

test.each([
  [3600, undefined],
  // Their mornings are at UTC's midnight.
  [21_600, [8, 9]],
])(
  "with a life of %i s, the holdout's bias is under a tenth, and its interval holds the truth nine times in ten",
  { tags: "study" },
  async (life, zones) => {
    const draws = await holdoutDraws(30, life, zones);
    expect(Math.abs(draws.reduce((sum, { seconds, truth }) => sum + seconds / truth - 1, 0) / 30)).toBeLessThan(0.1);
    expect(draws.filter(holdsTruth).length).toBeGreaterThanOrEqual(27);
  },
);

test.each([
  ["results that last 10 minutes", 600, { application: { life: 600 } }],
  ["results that last 6 hours", 21_600, { application: { life: 21_600 } }],
  ...["9% forced refreshes", "emptied at a quarter past", "one for each user", "none"].map((name) => [
    name,
    3600,
    CACHES[name],
  ]),
])(
  "where hits are logged, the count is true to a tenth, or near 0 where that is the truth: %s",
  async (_, life, cache) => {
    const asks = asksBehind(cache, { seed: "counted", projects: 20, start: FIRST_DAY, days: 18 });
    const warms = await liveWarms(asks, { from: FROM, until: FROM + 3 * DAY, life, hitsSeen: true });
    const { log } = play(asks, { ...cache.application, hits: "tagged" }, warms);
    const kindOf = ({ request_name, cache_hit }) => (request_name ? KIND.warm : cache_hit ? KIND.hit : KIND.computed);
    const logged = new Map(
      [...Map.groupBy(log, ({ tags }) => tags.team_id + JSON.stringify(tags.query))].map(([id, rows]) => [
        id,
        { rows: rows.map(({ time, tags }) => [time, kindOf(tags)]), moves: false },
      ]),
    );
    const { counted } = payoffOf(
      warms.map((warm) => ({ ...warm, planned: warm.at, sent: warm.at, life })),
      logged,
    );
    const { seconds, share } = truthOf(asks, cache.application, warms, FROM, UNTIL);
    const unwarmed = play(asks, cache.application).waited(FROM, UNTIL).queries;
    expect(Math.abs(counted.saved_ms / 1000 - seconds)).toBeLessThan(share < 0.01 ? 0.01 * unwarmed : 0.1 * seconds);
  },
);

test("a warm that was sent after midnight with the day before's dates is not credited with that day's hits", () => {
  const warm = { variant_id: "v", cost_ms: 1000, sent: FROM + 60, life: 21_600, covered_until: 0 };
  const logged = new Map([["v", { rows: [[FROM + 900, KIND.hit]], moves: true }]]);
  expect([FROM - 60, FROM].map((planned) => payoffOf([{ ...warm, planned }], logged).counted)).toEqual([
    { read: 0, saved_ms: 0 },
    { read: 1, saved_ms: 1000 },
  ]);
});

test("a day's comparison is read from the log once the day is over, and one day alone says what it would need", async () => {
  const asks = fleetAsks({ seed: "days", projects: 12, start: FIRST_DAY, days: 15 });
  const warms = await liveWarms(asks, { from: FROM - 2 * DAY, until: FROM + DAY, life: 3600 });
  const { log } = play(asks, { life: 3600 }, warms);
  await world.addLog(asRows(log));
  const payoff = JSON.stringify(payoffOf([], undefined));
  await world.db.run(sql`
    insert into warm_passes (id, started_at, ends_at, shapes, holdout_share, payoff)
    select share::text, ${world.time}, ${world.time}, 0, share, ${payoff} from unnest(array[0.5, 0.3]) share`);
  const settleAfter = async (seconds: number) => {
    world.time = new Date((FROM + DAY + seconds) * 1000);
    await settleHoldoutDays(connectSelecting(world.host));
    return world.rows(sql`select comparison from holdout_days`);
  };
  expect(await settleAfter(300)).toEqual([]);
  const [{ comparison }] = await settleAfter(3900);
  for (const [arm, sums] of Object.entries(compareDay(projectDays(log, FROM, 0.3))))
    for (const [key, sum] of Object.entries(sums)) expect(comparison[arm][key] / sum).toBeCloseTo(1, 6);

  const found = await readPayoff(world.db, 7, world.time);
  const settings = await world.set({ WEB_ANALYTICS_WARMING_HOLDOUT_SHARE: 0.05 });
  expect([found.total.measured, payoffNote(found, settings)]).toEqual([
    null,
    expect.stringMatching(`30 cases.* there have been ${comparison.withheld.count}.*86 projects`),
  ]);
});

test.each([
  [{}, 0.05],
  [{ projects: 40 }, 0],
  [{ hitsSeen: true }, 0],
  [{ life: 86_400 }, 0],
])("of a fleet of 100 with %j, the share that is withheld is %d", async (changes, share) => {
  const settings = await world.set({ WEB_ANALYTICS_WARMING_HOLDOUT_SHARE: 0.05 });
  expect(holdoutShare({ projects: 100, hitsSeen: false, life: 3600, ...changes }, settings)).toBe(share);
});

test("a read of a five-minute result is counted, though it is neither the first nor the last request of its quarter-hour", async () => {
  await migrateRollup(connectQueryLog(world.host.env));
  await world.set({ WEB_ANALYTICS_WARMING_FRESH_SECONDS: 300, WEB_ANALYTICS_WARMING_DAYS: 1 });
  await addShapes(1, 1, { ms: 4000 });
  const hit = (at: number) => world.runs(1, { kind: "WebQ", n: 0 }, 1, { at, ms: 2, cache_hit: true });
  await world.addLog(hit(world.ago(HOUR)), ...[-5, 2, 9].map((minutes) => hit(world.ago(-(65 + minutes) * MINUTE))));
  await pass();
  world.configure({});
  world.advance(2 * HOUR);
  await world.fire("selector");
  await world.fire("warmPlanner");
  const payoff = await readPayoff(world.db, 1, world.time);
  expect([application.warms.length, payoff.total.measured]).toMatchObject([1, { by: "hits", read: 1 }]);
  expect(payoffNote(payoff, await readSettings(world.db))).toMatch(/spared users 4 s of query time, counted/);
});
