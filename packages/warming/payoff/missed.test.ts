// Which warms are missed, and how many it takes to raise the alarm.
import { expect, test } from "vitest";
import { START } from "../../../test/support/clock.ts";
import { range } from "../../../test/support/random.ts";
import { HEALTHY_SIX_HOURS, hoursUntilAlarm } from "../../../test/support/settled.ts";
import { epochSeconds, HOUR, plus } from "../../runtime/time.ts";
import { KIND } from "../ingest/demand.ts";
import { judgeLatest, missesAmong, wasMissed } from "./missed.ts";

const SENT = epochSeconds(START);
const WARM = { planned: SENT, sent: SENT, ms: 2000, cost_ms: 2000, ttl: 3600, clock: null, covered_until: 0 };
const { computed, hit, warm } = KIND;

test.each([
  ["a user's miss within its TTL", true, [[1800, computed]]],
  ["a computation that began before it was answered", false, [[3, computed]]],
  ["a miss as its TTL ends", false, [[3590, computed]]],
  ["a logged hit", false, [[600, hit]]],
  ["another warm of ours", false, [[900, warm]]],
  [
    "another warm of ours, and only then a miss",
    false,
    [
      [900, warm],
      [1800, computed],
    ],
  ],
])("a warm that is followed by %s is missed: %s", (_, isMissed, after) => {
  const rows = [[2, warm], ...after].map(([seconds, kind]) => [SENT + seconds, kind]);
  expect(wasMissed(WARM, { rows, moves: false })).toBe(isMissed);
});

/** Each project has one dashboard of `tiles`, which is sure to be read. `missed` of the projects miss all of it. */
function settled(hoursAgo: number, { projects, missed, tiles }) {
  const missedWarms = range(missed * tiles).map((n) => ({ project_id: String(n % missed), cost_ms: 1000 }));
  const reads = projects * tiles;
  return {
    settled_at: plus(START, -hoursAgo * HOUR),
    payoff: { forecast_read: reads, forecast_saved_ms: 1000 * reads, missed: missesAmong(missedWarms) },
  };
}

test.each([
  ["two dashboards of five", { projects: 5, missed: 2, tiles: 8 }, 0.4, false],
  ["all of twelve dashboards", { projects: 12, missed: 12, tiles: 3 }, 1, true],
  ["half of a large fleet's", { projects: 400, missed: 200, tiles: 3 }, 0.5, true],
  ["a third of a large fleet's", { projects: 900, missed: 300, tiles: 3 }, 1 / 3, false],
])("the share and the alarm for %s", (_, fleet, share, isAlarming) => {
  expect(judgeLatest([settled(0, fleet)], START)).toMatchObject({ missed: { share }, isAlarming });
});

const FOUR_MISS_ALL = { projects: 4, missed: 4, tiles: 5 };
const [LARGE_BROKEN, LARGE_HEALTHY] = [100, 0].map((missed) => ({ projects: 100, missed, tiles: 3 }));

test.each([
  ["29 expected reads, all missed", undefined, [[0, { projects: 29, missed: 29, tiles: 1 }]]],
  [
    "4 tenants that miss every warm for two days",
    true,
    [
      [0, FOUR_MISS_ALL],
      [24, FOUR_MISS_ALL],
    ],
  ],
  [
    "those two days, if one was a week ago",
    undefined,
    [
      [0, FOUR_MISS_ALL],
      [168, FOUR_MISS_ALL],
    ],
  ],
  [
    "a large fleet whose cache broke a day ago",
    true,
    [
      [0, LARGE_BROKEN],
      [24, LARGE_HEALTHY],
      [48, LARGE_HEALTHY],
    ],
  ],
  [
    "a large fleet whose cache was fixed a day ago",
    false,
    [
      [0, LARGE_HEALTHY],
      [24, LARGE_BROKEN],
      [48, LARGE_BROKEN],
    ],
  ],
  ["a fleet that has not been warmed for a day", undefined, [[24, LARGE_BROKEN]]],
])("the alarm's verdict on %s is %s", (_, isAlarming, days) => {
  const passes = days.map(([hoursAgo, fleet]) => settled(hoursAgo, fleet));
  expect(judgeLatest(passes, START)?.isAlarming).toBe(isAlarming);
});

test("4 tenants with a TTL of 6 hours and a cache for each user raise the alarm within a week", async () => {
  const cache = { application: { ttl: 21_600, forEachUser: true }, stated: 21_600 };
  expect(await hoursUntilAlarm(cache, { seed: "small", projects: 4, days: 7 })).toBeTypeOf("number");
});

test("forced refreshes with a TTL of 6 hours raise no alarm, also once the forecast has gone 3 weeks without hits", {
  tags: "slow",
}, async () => {
  // In the third week this fleet's share is 0.4.
  expect(await hoursUntilAlarm(HEALTHY_SIX_HOURS, { seed: "dev2", projects: 30, days: 21 })).toBeUndefined();
});
