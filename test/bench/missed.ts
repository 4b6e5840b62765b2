// Whether the alarm on missed warms tells a cache that warming cannot use from one that it can. No hits are logged.
// A broken cache has a week to fire the alarm, on fleets of 4 or 20 tenants. A healthy one must stay silent for three weeks.
import { CACHES, type RealCache } from "../judge/caches.ts";
import { HEALTHY_SIX_HOURS, hoursUntilAlarm } from "../support/settled.ts";
import { median, row } from "./measure.ts";

const times = (count: number, projects: number): number[] => Array(count).fill(projects);

/** Each of `sizes` is a fleet of that many tenants, with a seed of its own. */
async function alarms(name: string, cache: RealCache, sizes: number[], days: number) {
  const hours = await Array.fromAsync(sizes, (projects, index) =>
    hoursUntilAlarm(cache, { seed: `benchmark ${name} ${index}`, projects, days }),
  );
  const fired = hours.filter((hour) => hour !== undefined);
  const when = fired.length ? `, after ${median(fired)} h in the median and ${Math.max(...fired)} h at most` : "";
  return {
    share: fired.length / sizes.length,
    note: `it fired in ${fired.length} of ${sizes.length} in ${days} days${when}`,
  };
}

async function broken(name: string, cache: RealCache, sizes: number[]) {
  const { share, note } = await alarms(name, cache, sizes, 7);
  return { ...row(`missed: ${name}`, "share of fleets", share, 1, 1, note), ratio: share };
}

/** The forecast is at its lowest, and the share at its highest, from the third week without hits. */
async function healthy() {
  const name = "healthy, TTL of 6 hours, 9% forced refreshes";
  const { share, note } = await alarms(
    name,
    HEALTHY_SIX_HOURS,
    [4, 8, 15, 30].flatMap((size) => times(5, size)),
    21,
  );
  const found = row(`missed: ${name}`, "share of fleets", share, 0.1, 1, note);
  // The ratio is of the fleets that stayed silent, since one of alarms would be infinite when there are none.
  return { ...found, ratio: (1 - share) / 0.9 };
}

const ALSO_BROKEN = [
  "emptied at a quarter past",
  "one for each of 2 servers",
  "25 minutes",
  "6 hours, with too little room",
] as const;

export async function missed() {
  return [
    await broken("4 tenants, no cache", CACHES.none, times(10, 4)),
    await broken("4 tenants, a cache for each user", CACHES["one for each user"], times(5, 4)),
    await broken("4 tenants, no cache, a stated TTL of 6 hours", { ...CACHES.none, stated: 21_600 }, times(5, 4)),
    await healthy(),
    ...(await Array.fromAsync(ALSO_BROKEN, (name) => broken(`20 tenants, ${name}`, CACHES[name], times(2, 20)))),
  ];
}
