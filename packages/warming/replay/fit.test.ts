import { expect, test } from "vitest";
import { simulate } from "../../../test/judge/cache.ts";
import { asksBehind, CACHES } from "../../../test/judge/caches.ts";
import { DAY, fleetAsks } from "../../../test/judge/fleet.ts";
import { DEFAULT_SETTINGS, FIRST_DAY, quickClaim, traceOf } from "../../../test/support/judged.ts";
import { range } from "../../../test/support/random.ts";
import { findCache } from "./find-cache.ts";
import { replayOf } from "./replay.ts";
import { simulate as replayOver } from "./simulate.ts";
import { countWaiting, groupIntoLoads } from "./waiting.ts";

const DAYS = 19;
const FLEET = { seed: "fit", projects: 24, start: FIRST_DAY, days: DAYS };

function found(name: keyof typeof CACHES, hits?: "seen", warms = []) {
  const { application, stated } = CACHES[name];
  const { log } = simulate(asksBehind(CACHES[name], FLEET), application, warms);
  return findCache(traceOf(log, DAYS, stated), DEFAULT_SETTINGS, {}, hits);
}

test.each([
  "one for each user",
  "one for each of 2 servers",
  "emptied at a quarter past",
  "6 hours, with too little room",
])("%s does not fit, and is not taken for no cache", (name) => {
  const { fit, ttls } = found(name);
  expect([fit.fits, ttls.usual.log_shows]).toEqual([false, null]);
});

test("no cache does not fit, and shows as none, unless the log is taken to hold every request", () => {
  expect(found("none")).toMatchObject({ fit: { fits: false }, ttls: { usual: { log_shows: 0, life_seconds: 0 } } });
  expect(found("none", "seen")).toMatchObject({ fit: null, ttls: { usual: { log_shows: null } } });
});

test("one tenant whose fast queries bypass the cache does not make it one that keeps only slow queries", () => {
  const asks = fleetAsks(FLEET).map((ask) => ({ ...ask, forced: ask.project === "fit-1" && ask.ms < 2000 }));
  const trace = traceOf(simulate(asks, { ttl: 3600 }).log, DAYS);
  expect(findCache(trace, DEFAULT_SETTINGS)).toMatchObject({ fit: { fits: true }, unkeptMs: 0 });
  expect(found("only slow queries are kept").unkeptMs).toBeGreaterThan(700);
});

test("forced refreshes are not taken for a cache that keeps only slow queries", () => {
  const unkept = range(8).map((seed) => {
    const { log } = simulate(fleetAsks({ ...FLEET, seed, days: 28, forced: 0.09 }), { ttl: 3600 });
    return findCache(traceOf(log, 28), DEFAULT_SETTINGS).unkeptMs;
  });
  expect(unkept).toEqual(Array(8).fill(0));
});

test("only the time before our first warm is judged", () => {
  const [first] = fleetAsks(FLEET);
  expect(found("none", undefined, [{ ...first, at: first.at + 1 }]).fit).toBeNull();
});

test.each(["25 minutes", "6% forced refreshes", "only slow queries are kept", "12 hours, and one screen bypasses it"])(
  "%s fits, and the share of people's waiting is true to 10 points",
  async (name) => {
    const { application, stated } = CACHES[name];
    const { fit, claim, truth } = await quickClaim(asksBehind(CACHES[name], FLEET), application, DAYS, stated);
    expect(fit.fits).toBe(true);
    expect(Math.abs(claim.page_waiting_saved - truth.pageShare)).toBeLessThan(0.1);
  },
);

test.each([0, 600, 3600, 21_600])(
  "beside late daily reports and wall screens, people's hours are true to 15% at a TTL of %i s",
  async (ttl) => {
    const application = simulate(fleetAsks({ ...FLEET, officeMachines: true }), { ttl });
    const trace = traceOf(application.log, DAYS);
    const replay = replayOf(trace, findCache(trace, DEFAULT_SETTINGS), DEFAULT_SETTINGS);
    const waited = countWaiting(groupIntoLoads(replay.log, replay.from), await replayOver(replay, DEFAULT_SETTINGS));
    const truth = application.waited(replay.from, FIRST_DAY + DAYS * DAY).pages;
    expect(Math.abs(waited.pages / 1000 / truth - 1)).toBeLessThan(0.15);
    expect(waited.byTheClock).toBeGreaterThan(waited.machines / 2);
  },
);
