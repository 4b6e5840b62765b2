// The simulations behind the benchmark `alternatives`, against cases worked out by hand.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { readAsks } from "./bench/given-log.ts";
import { simulate } from "./judge/cache.ts";
import { cronJob } from "./judge/cron.ts";
import { DAY, fleetAsks } from "./judge/fleet.ts";
import { irregularAsks } from "./judge/irregular.ts";
import { demandsOf, forcedWarms, scoreOf } from "./judge/policies.ts";
import { bestOf } from "./judge/tuning.ts";
import { scratchDir } from "./support/scratch.ts";

const HOUR = 3600;
const ALWAYS = { from: 0, until: Infinity };
/** A page of one tile that takes 2 seconds. */
const ask = (at, more = {}) => ({ at, project: "a", query: { tile: 1 }, ms: 2000, page: `page ${at}`, ...more });

describe("with requests at 0, 30, 50, 70 and 200 seconds", () => {
  const demands = demandsOf([0, 30, 50, 70, 200].map((at) => ask(at)));

  test("no cache computes all five", () => {
    expect(scoreOf(demands, { ttl: 0 }, ALWAYS)).toEqual({ waiting: 10, load: 10 });
  });

  test("a TTL of 60 seconds misses at 0, 70 and 200", () => {
    expect(scoreOf(demands, { ttl: 60 }, ALWAYS)).toEqual({ waiting: 6, load: 6 });
  });

  test("stale-while-revalidate refreshes at 50, which spares 70, but serves nothing past the TTL at 200", () => {
    expect(scoreOf(demands, { ttl: 60, staleAfter: 40 }, ALWAYS)).toEqual({ waiting: 4, load: 6 });
  });

  test("a warm at 60 spares 70, and one at 199 is not ready for 200", () => {
    const refreshesOf = forcedWarms([ask(60), ask(199)]);
    expect(scoreOf(demands, { ttl: 60, refreshesOf }, ALWAYS)).toEqual({ waiting: 4, load: 8 });
  });

  test("a stretch counts only its own requests, and finds what was cached before it", () => {
    expect(scoreOf(demands, { ttl: 60 }, { from: 30, until: 200 })).toEqual({ waiting: 2, load: 2 });
  });
});

test("people wait for a page's slowest tile, and nobody waits for a machine", () => {
  const asks = [ask(0), ask(0, { query: { tile: 2 }, ms: 5000 }), ask(9, { page: undefined })];
  expect(scoreOf(demandsOf(asks), { ttl: 0 }, ALWAYS)).toEqual({ waiting: 5, load: 9 });
});

describe("on the third day of visits at 9:30 and 10:30, the cron job", () => {
  const demands = demandsOf([0, 1, 2].flatMap((day) => [9.5, 10.5].map((hour) => ask(day * DAY + hour * HOUR))));
  const thirdDay = { from: 2 * DAY, until: 3 * DAY };
  const cron = { lookbackDays: 7, minDays: 2, hoursADay: 2, daysAWeek: 7 };

  test.each([
    ["warms at 9:00 and 10:00", HOUR, {}, { waiting: 0, load: 4 }],
    ["leaves alone at 10:00 a result that will last", 6 * HOUR, {}, { waiting: 0, load: 2 }],
    ["warms in vain if it runs around the clock", HOUR, { hoursADay: 24 }, { waiting: 0, load: 48 }],
    ["cannot count today's visits", HOUR, { minDays: 3 }, { waiting: 2, load: 2 }],
    ["forgets what is before its lookback", HOUR, { lookbackDays: 1 }, { waiting: 2, load: 2 }],
    ["rests on a project's quieter days", HOUR, { daysAWeek: 2 }, { waiting: 2, load: 2 }],
  ])("%s", (_, ttl, settings, expected) => {
    const refreshesOf = cronJob(demands, { ...cron, ...settings }, thirdDay);
    expect(scoreOf(demands, { ttl, refreshesOf }, thirdDay)).toEqual(expected);
  });
});

test.each([
  ["the least waiting that the load allows", 1, "fair"],
  ["no more load for a negligible gain", 9, "good"],
  ["the cheapest, if none is within the load", 0.1, "cheap"],
])("tuning takes %s", (_, maxLoad, expected) => {
  const trials = [
    { name: "lavish", waiting: 0.099, load: 5 },
    { name: "good", waiting: 0.1, load: 2 },
    { name: "fair", waiting: 0.3, load: 1 },
    { name: "cheap", waiting: 0.5, load: 0.5 },
  ];
  expect(bestOf(trials, maxLoad).name).toBe(expected);
});

test.each([
  ["offices", fleetAsks],
  ["an irregular fleet", irregularAsks],
])("for %s with warms, the waiting is that of the judge's whole application", (_, asksOf) => {
  const asks = asksOf({ seed: "agreement", projects: 4, start: 0, days: 7 });
  const warms = asks.filter((_, index) => index % 3 === 0).map((one) => ({ ...one, at: one.at + HOUR / 2 }));
  const { waiting } = scoreOf(demandsOf(asks), { ttl: HOUR, refreshesOf: forcedWarms(warms) }, ALWAYS);
  expect(waiting).toBeCloseTo(simulate(asks, { ttl: HOUR }, warms).waited(0, Infinity).pages);
});

describe("a given log", () => {
  function logOf(...rows) {
    const path = join(scratchDir(), "log.csv");
    const lines = rows.map(([time, ms, tags]) => {
      const comment = JSON.stringify({ team_id: 1, query: {}, ...tags });
      return `1970-01-01 ${time},${ms},"${comment.replaceAll('"', '""')}"`;
    });
    writeFileSync(path, ["event_time,query_duration_ms,log_comment", ...lines].join("\n"));
    return path;
  }

  test("has one page for a project's requests that start together, however late they end", () => {
    const rows = [
      ["00:01:01", 1000],
      ["00:01:01", 1000, { team_id: 2 }],
      ["00:01:22", 20_000],
      ["00:01:31", 1000],
    ];
    expect(readAsks(logOf(...rows)).map(({ page }) => page)).toEqual(["1 60", "2 60", "1 60", "1 90"]);
  });

  test.each([
    [["noon", 1000], "row 1: event_time: expected a UTC time"],
    [["00:01:01", ""], "row 1: query_duration_ms: expected whole milliseconds"],
    [["00:01:01", 2, { cache_hit: true }], "row 1: log_comment.cache_hit: a hit does not show"],
  ])("is refused for the row %j", (row, message) => {
    expect(() => readAsks(logOf(row))).toThrow(message);
  });
});
