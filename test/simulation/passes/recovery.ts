// The last part of a seed of warm passes: once faults stop, every healthy tenant is warmed again within a day.
//
// The fleet has over 500 warms in its morning pass. On the first day one tenant forces refreshes, answers give expiries of
// seconds, and any share of the tenants fails, at any place in the list. On the second day some of those go on failing.
// All the others must be warmed in time for their morning.
import { DAY, HOUR, MINUTE, SECOND } from "../../../packages/runtime/time.ts";
import { readPasses } from "../../../packages/warming/payoff/totals.ts";
import { START } from "../../support/clock.ts";
import { select } from "../../support/demand.ts";
import { SILENT_PROFILE } from "../../support/judged.ts";
import { type Random, range } from "../../support/random.ts";
import type { World } from "../../support/world.ts";
import type { TestApplication } from "./simulate.ts";

/** The earlier a tenant stands here, the more queries it has, and the earlier its warms are in the list. */
export const TENANTS = range(60).map((n) => ({ id: `t${n}`, queries: n < 20 ? 22 : 2 }));
/** They come in each of these hours after the start, at half past. */
export const BUSY_HOURS = [1, 2, 3];
const TROUBLES = [401, 403, 404, 429, 500, 503, "timeout"] as const;

/** It states no TTL, but reads an expiry in each answer. */
const silent = JSON.parse(SILENT_PROFILE.APPLICATION_JSON);
export const PROFILE = {
  APPLICATION_JSON: JSON.stringify({ ...silent, warm: { ...silent.warm, expires: "cache_target_age" } }),
};

function addLog(world: World, isImpatient: boolean) {
  const visits = range(6).flatMap((day) =>
    BUSY_HOURS.map((hour) => Number(START) - (day + 1) * DAY + (hour + 0.5) * HOUR + day * MINUTE),
  );
  const refreshes = range(isImpatient ? 150 : 0).map((n) => Number(START) - 12 * HOUR + n * (n + 200) * 400);
  return world.addLog(
    ...TENANTS.flatMap(({ id, queries }, place) =>
      visits
        // The later tenants skipped the first day, so that their chances are lower.
        .slice(0, queries > 2 ? undefined : -BUSY_HOURS.length)
        .flatMap((at) =>
          range(queries).map((n) => world.runs(id, { kind: "WebQ", n }, 1, { at: at + place * SECOND, ms: 500 })),
        ),
    ),
    ...refreshes.map((at) => world.runs("impatient", { kind: "WebQ", n: 0 }, 1, { at, ms: 500 })),
  );
}

/** What the first selection stored, with and without the forced refreshes. Making it takes longer than all the rest of a seed. */
const stored = new Map<boolean, () => Promise<void>>();

export async function loadLargeFleet(world: World, isImpatient: boolean) {
  await world.set({ WEB_ANALYTICS_WARMING_ENABLED: true, WEB_ANALYTICS_WARMING_SELECTION_TTL_SECONDS: 604_800 });
  if (!stored.has(isImpatient)) {
    await addLog(world, isImpatient);
    await select(world);
    stored.set(isImpatient, await world.keepSelection());
  }
  await stored.get(isImpatient)();
  world.isClickHouseDown = true;
}

export function chooseFailing(random: Random, shares: number[]) {
  const count = Math.round(random.pick(shares) * TENANTS.length);
  const ids = TENANTS.map(({ id }) => id);
  const shuffled = ids.map((id) => ({ id, draw: random.next() })).sort((a, b) => a.draw - b.draw);
  return random.pick([ids, ids.toReversed(), shuffled.map(({ id }) => id)]).slice(0, count);
}

/** A whole pass, in this hour of this day after the start. */
export async function runPass(world: World, day: number, hour: number, note: (text: string) => void) {
  const start = Number(START) + day * DAY + hour * HOUR;
  world.time = new Date(start + 5 * MINUTE);
  await world.fire("warmPlanner");
  await world.runUntil(start + HOUR - MINUTE);
  world.delayed.length = 0;
  const [last] = await readPasses(world.db, world.time, { limit: 1 });
  note(JSON.stringify(last));
  return last;
}

/** Gives the promise that is broken, if any. */
export async function simulateRecovery(
  world: World,
  application: TestApplication,
  random: Random,
  note: (text: string) => void,
) {
  await world.reset();
  application.reset();
  world.configure({ ...application.env, ...PROFILE, WARM_CONCURRENCY: String(random.pick([2, 10])) });
  const [isImpatient, hasShortExpiries] = [random.chance(0.5), random.chance(0.5)];
  await loadLargeFleet(world, isImpatient);

  const failing = chooseFailing(random, [0.1, 0.3, 0.5, 0.8, 0.95, 1]);
  const troubles = random.pick([TROUBLES, ...TROUBLES.map((one) => [one])]);
  const troubleOf = new Map(failing.map((id) => [id, random.pick(troubles)]));
  const retryAfter = random.pick([undefined, "120", "3000", "80000"]);
  const recovering = new Set(failing.filter(() => random.chance(0.3)));
  note(
    JSON.stringify({
      failing: failing.join(),
      troubles,
      retryAfter,
      recovering: [...recovering].join(),
      isImpatient,
      hasShortExpiries,
    }),
  );

  let isFaulty = true;
  const warmed = new Set<string>();
  application.misbehave = async (project) => {
    const trouble = !isFaulty && recovering.has(project) ? undefined : troubleOf.get(project);
    if (typeof trouble === "number")
      return new Response("", { status: trouble, headers: retryAfter ? { "retry-after": retryAfter } : {} });
    if (trouble) await world.clock.keepWaiting(MINUTE + 1);
    else if (!isFaulty) warmed.add(project);
    const lasts = isFaulty && hasShortExpiries ? 2 * SECOND : HOUR;
    return Response.json({ is_cached: false, cache_target_age: world.ago(-lasts) });
  };
  const unwarmed = () =>
    TENANTS.map(({ id }) => id).filter((id) => (!troubleOf.has(id) || recovering.has(id)) && !warmed.has(id));

  const pass = (day: number, hour: number) => runPass(world, day, hour, note);

  const { shapes: warms } = await pass(0, BUSY_HOURS[0]);
  if (warms <= 500) return `only ${warms} warms were due in the morning`;
  if (random.chance(0.5)) await pass(0, BUSY_HOURS[1]);
  isFaulty = false;
  // A day after the faults began, and for as long as the tenants are at work.
  for (const hour of BUSY_HOURS) if (unwarmed().length) await pass(1, hour);
  return unwarmed().length
    ? `${unwarmed().join()} are healthy, but were not warmed on the day after the faults`
    : undefined;
}
