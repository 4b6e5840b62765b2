// Whether missed warms tell a cache that warming cannot use from one that it can, with the real handlers.
import { readMisses, readPayoff } from "../../packages/warming/payoff/payoff.ts";
import { asksBehind, CACHES } from "../judge/caches.ts";
import { DAY } from "../judge/fleet.ts";
import { FIRST_DAY, SILENT_PROFILE } from "../support/judged.ts";
import { startLive } from "../support/live.ts";
import type { World } from "../support/world.ts";
import { row } from "./measure.ts";

const FROM = FIRST_DAY + 14 * DAY;

/** Warms a fleet behind one of the judge's caches for some days. */
export async function warmBehind(world: World, name: keyof typeof CACHES, { seed, projects, days, hits, life }) {
  await world.reset();
  const asks = asksBehind(CACHES[name], { seed, projects, start: FIRST_DAY, days: 14 + days });
  const application = { ...CACHES[name].application, hits, ...(life && { life }) };
  await using live = await startLive(world, asks, application, FROM, SILENT_PROFILE);
  const until = FROM + days * DAY;
  await live.runUntil(until, () => world.metrics.WarmsMissed > 0);
  const alarmAfterHours = world.metrics.WarmsMissed ? (Number(world.time) / 1000 - FROM) / 3600 : null;
  await live.runUntil(until);
  const lastWeek = live.log.filter(({ time, tags }) => tags.request_name && time > until - 7 * DAY).length;
  const { missed } = await readMisses(world.db, days, world.time);
  const { total } = await readPayoff(world.db, days, world.time);
  return {
    alarmAfterHours,
    missed,
    lastWeek,
    measured: total.measured?.waiting_saved_seconds,
    ...live.truth(FROM, until),
  };
}

const TOLD_APART = ["one for each user", "emptied at a quarter past", "none", "9% forced refreshes"] as const;

/** Two days of warming for 30 tenants, with logged hits. */
export function missed(world: World) {
  return Array.fromAsync(TOLD_APART, async (name) => {
    const found = await warmBehind(world, name, { seed: "benchmark", projects: 30, days: 2, hits: "tagged" });
    const alarm = found.alarmAfterHours === null ? "no alarm" : `alarm after ${Math.round(found.alarmAfterHours)} h`;
    const measured = found.measured === undefined ? "nothing" : `${Math.round(found.measured)} s`;
    const note = `${alarm}; measured ${measured} spared, of a true ${Math.round(found.spared)} s`;
    return row(`missed: ${name}`, "share", found.missed.share, null, undefined, note);
  });
}
