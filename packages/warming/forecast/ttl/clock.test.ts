// Caches that are emptied on the clock.
import sql from "sql-template-tag";
import { expect, test } from "vitest";
import { asksBehind, CACHES } from "../../../../test/judge/caches.ts";
import { FIRST_DAY, quickClaim, SILENT_PROFILE } from "../../../../test/support/judged.ts";
import { range } from "../../../../test/support/random.ts";
import { useGivenSelection } from "../../../../test/support/use-given-selection.ts";
import { usePasses } from "../../../../test/support/use-passes.ts";
import { cacheMisfit } from "../../../assessment/warming/obstacles.ts";
import { MINUTE } from "../../../runtime/time.ts";
import { readSettings } from "../../../settings/store.ts";
import { checkProfile } from "../../application/profile.ts";
import { KIND } from "../../ingest/demand.ts";
import { missesSpared, wasRead } from "../../payoff/hits.ts";
import { describeTtls } from "./describe.ts";
import { cacheTtl, ttlsOf } from "./ttls.ts";

const { world, application, pass } = await usePasses({ readsClickHouse: false });
const addShapes = useGivenSelection(world);
const withFresh = (fresh: unknown) => ({ ...JSON.parse(SILENT_PROFILE.APPLICATION_JSON), fresh });

function claimBehind(name: keyof typeof CACHES) {
  const asks = asksBehind(CACHES[name], { seed: "clock", projects: 15, start: FIRST_DAY, days: 19 });
  return quickClaim(asks, CACHES[name].application, 19, CACHES[name].stated);
}

test("with the clock in the profile, savings is true to 5 points; with a plain TTL, the log does not fit", {
  tags: "slow",
}, async () => {
  const { claim, truth } = await claimBehind("emptied every 6 hours, as the profile says");
  expect([truth.share > 0.78, Math.abs(claim.waiting_saved - truth.share) < 0.05]).toEqual([true, true]);
  const { fit, ttls } = await claimBehind("emptied every 6 hours, and said to last 6 hours");
  expect(cacheMisfit({ fit, cache: cacheTtl(ttls) })).toMatchObject({
    finding: expect.stringContaining("does not fit"),
    notes: [expect.stringContaining("emptied on the clock")],
  });
  expect(fit.fits).toBe(false);
});

test("a result is warmed again after the cache is emptied, not before, and its clock is kept for the payoff", async () => {
  const fresh = [{ every: 3 * 3600, offset: 5400 }];
  world.configure({ ...application.env, APPLICATION_JSON: JSON.stringify(withFresh(fresh)) });
  await world.set({ WEB_ANALYTICS_WARMING_FRESH_SECONDS: null });
  application.freshMs = MINUTE;
  await addShapes(7, 1, { ms: 900 });
  // The passes are at 13:05, 14:05, 15:05 and 16:05, and the cache is emptied at 13:30 and 16:30.
  expect(await Array.fromAsync(range(4), async () => (await pass()).warmed)).toEqual([1, 1, 0, 0]);
  expect(await world.rows(sql`select distinct clock from warms`)).toEqual([{ clock: fresh[0] }]);
});

test("a warm is not credited with a hit after the cache was emptied, nor blamed for the miss", () => {
  const warm = {
    cost_ms: 1000,
    planned: 300,
    sent: 300,
    ttl: 21_600,
    covered_until: 0,
    clock: { every: 3600, offset: 0 },
  };
  const after = (...rows: number[][]) => ({ moves: false, rows: [[301, KIND.warm], ...rows] });
  expect(wasRead(warm, after([3700, KIND.hit]))).toBe(false);
  expect(missesSpared(warm, after([1000, KIND.hit], [3700, KIND.computed]))).toBe(1);
});

test("neither the log nor short answers overrule the clock", async () => {
  const profile = checkProfile("the test", withFresh([{ every: 3600, offset: 900, seconds: 1800 }]));
  const observation = { entries: [{ when: "{}", requests: 9, shows: 600, shown_at: null, doubt: null }] };
  const settings = { ...(await readSettings(world.db)), FRESH_SECONDS: null };
  const ttls = ttlsOf(profile, settings, observation, 400);
  expect(cacheTtl(ttls)).toEqual({ life_seconds: 1800, from: "profile", log_shows: null, every: 3600, offset: 900 });
  expect(describeTtls(ttls)).toMatch(
    /30 minutes, as the profile says.*every 1 hour on the UTC clock, and 15 minutes more.$/,
  );
});

test.each([
  [{}, /needs `seconds`, or `every`/],
  [{ seconds: 600, offset: 60 }, /offset: needs `every`/],
  [{ every: 5 }, /every/],
])("an entry %j is refused", (entry, message) => {
  expect(() => checkProfile("the test", withFresh([entry]))).toThrow(message);
});
