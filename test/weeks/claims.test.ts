// What `savings` claims, held against the judge: an application whose every request is known.
import { expect, test } from "vitest";
import { whyNoEstimate } from "../../packages/assessment/warming/estimate.ts";
import { readSettings } from "../../packages/settings/store.ts";
import { readTtls } from "../../packages/warming/forecast/ttl/ttls.ts";
import { simulate } from "../judge/cache.ts";
import { DAY, fleetAsks, inOrder, machine } from "../judge/fleet.ts";
import { select } from "../support/demand.ts";
import { asRows, claimAndTruth, FIRST_DAY, liveWarms, SILENT_PROFILE } from "../support/judged.ts";
import { useWorld } from "../support/use-world.ts";

const world = await useWorld();
const DAYS = 18;
const [FROM, UNTIL] = [FIRST_DAY + 14 * DAY, FIRST_DAY + DAYS * DAY];
const FLEET = { seed: "claims", projects: 25, start: FIRST_DAY, days: DAYS };
const UNTIDY = { forced: 0.025, forcedTiles: 0.025, dailyJob: true };

const expectWithin = (share: number, found: number, wanted: number) =>
  expect(Math.abs(found - wanted)).toBeLessThanOrEqual(share * wanted);

test.each([0, 21_600])(
  "with forced refreshes, a daily job and two queries to a request, a TTL of %i s is found, and the share is true",
  async (ttl) => {
    world.configure(SILENT_PROFILE);
    const asks = fleetAsks({ ...FLEET, ...UNTIDY });
    const { savings, claim, truth } = await claimAndTruth(world, asks, { ttl, twoQueries: true }, DAYS);
    expect(savings.cache).toEqual({ life_seconds: ttl, from: "log", log_shows: ttl });
    expect(Math.abs(claim.waiting_saved - truth.share)).toBeLessThan(0.05);

    const waitedWith = (seconds: number) => simulate(asks, { ttl: seconds }).waited(savings.from / 1000, UNTIL).queries;
    for (const { seconds, cache_alone } of savings.lives) {
      // A daily job comes just as a result of 24 hours expires, and the log's whole seconds cannot tell which is first.
      const tolerance = seconds === DAY ? 0.07 : 0.05;
      if (seconds < ttl) expect(cache_alone).toBeNull();
      else expect(Math.abs(cache_alone - (1 - waitedWith(seconds) / waitedWith(ttl)))).toBeLessThan(tolerance);
    }
    expect(whyNoEstimate(savings)).toEqual(ttl ? undefined : expect.stringContaining("Without a cache"));
  },
);

test("people's waiting is true to 15%, and neither a poller nor someone else's warmer moves it", {
  tags: "study",
}, async () => {
  const people = fleetAsks({ ...FLEET, pollers: 0 });
  const alone = await claimAndTruth(world, people, { ttl: 3600 }, DAYS);
  expectWithin(0.15, alone.savings.page_waiting_hours, alone.truth.pageHours);
  expectWithin(0.15, alone.claim.page_waiting_saved_hours, alone.truth.pageHoursSaved);
  expect([alone.savings.machines.variants, alone.savings.large_projects]).toEqual([0, []]);

  const machines = [
    ...machine("claims-1", "poller", FIRST_DAY, UNTIL, 60, 40_000),
    ...machine("claims-1", "warmer", FIRST_DAY + 1800, UNTIL, 3600, 50_000),
  ];
  const { savings, claim } = await claimAndTruth(world, inOrder([...people, ...machines]), { ttl: 3600 }, DAYS);
  expectWithin(0.1, savings.page_waiting_hours, alone.savings.page_waiting_hours);
  expectWithin(0.1, claim.page_waiting_saved_hours, alone.claim.page_waiting_saved_hours);
  expect([savings.machines.variants, savings.large_projects]).toMatchObject([2, [{ project_id: "claims-1" }]]);
  expectWithin(
    0.05,
    savings.machines.waiting_hours,
    simulate(inOrder(machines), { ttl: 3600 }).waited(FROM, UNTIL).queries / 3600,
  );
});

test("the log's own warms show that warming is on, and with no logged hits the replay is only a floor", async () => {
  const asks = fleetAsks({ ...FLEET, projects: 12 });
  const hourly = { WEB_ANALYTICS_WARMING_MIN_CHANCE: 0 };
  const warms = await liveWarms(asks, { from: FIRST_DAY + 7 * DAY, until: UNTIL, ttl: 3600, settings: hourly });
  await world.set({ ...hourly, WEB_ANALYTICS_WARMING_ENABLED: true, WEB_ANALYTICS_WARMING_FRESH_SECONDS: 3600 });
  const { savings } = await claimAndTruth(world, asks, { ttl: 3600 }, DAYS, warms);
  expect(savings).toMatchObject({ already_warming: true, is_floor: true });
});

test("four weeks of warming never move a TTL that was found", { tags: "study" }, async () => {
  const ttl = 21_600;
  world.configure(SILENT_PROFILE);
  const asks = fleetAsks({ ...FLEET, projects: 20, days: 42 });
  const warms = await liveWarms(asks, { from: FROM, until: FROM + 28 * DAY, ttl });
  await world.addLog(asRows(simulate(asks, { ttl }, warms).log));
  const ttls = new Set();
  for (let day = 0; day <= 28; day += 14) {
    world.time = new Date((FROM + day * DAY) * 1000);
    await select(world, { refresh: true });
    const { usual } = await readTtls(world.db, (await world.reader()).profile, await readSettings(world.db));
    ttls.add(`${usual.life_seconds} from the ${usual.from}`);
  }
  expect([...ttls]).toEqual([`${ttl} from the log`]);
});
