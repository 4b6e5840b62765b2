// How true our figures are, against the judge, on seeds that were not used in developing them.
// Simulated people open dashboards behind a cache that logs only its misses, and `savings` gets that log and no settings.
// The "claim" rows have 60 projects and 28 days. An untidy log adds forced refreshes, two queries to a request, daily reports
// and wall screens. Each "cache" row is one kind of cache, on four fleets of 12 to 40 projects.
import { percent, wholePercent } from "../../packages/presentation/words.ts";
import { asksBehind, CACHES, type RealCache } from "../judge/caches.ts";
import { fleetAsks } from "../judge/fleet.ts";
import { claimAndTruth, FIRST_DAY, quickClaim, SILENT_PROFILE } from "../support/judged.ts";
import type { World } from "../support/world.ts";
import { row } from "./measure.ts";

export async function claims(world: World) {
  world.configure(SILENT_PROFILE);
  const rows = [];
  for (const isUntidy of [false, true]) {
    const untidy = isUntidy && { forced: 0.025, forcedTiles: 0.025, officeMachines: true };
    const asks = fleetAsks({ seed: "claims benchmark", projects: 60, start: FIRST_DAY, days: 28, ...untidy });
    for (const ttl of [0, 600, 3600, 21_600]) {
      const { savings, claim, truth } = await claimAndTruth(world, asks, { ttl, twoQueries: isUntidy }, 28);
      const hours = `people waited ${truth.pageHours.toFixed(2)} h, said ${savings.page_waiting_hours.toFixed(2)}; were spared ${truth.pageHoursSaved.toFixed(2)}, said ${claim.page_waiting_saved_hours.toFixed(2)}`;
      const note = `the log shows ${savings.cache.log_shows}; said ${percent(claim.waiting_saved)} of a true ${percent(truth.share)}; ${hours}`;
      const off = 100 * Math.abs(claim.waiting_saved - truth.share);
      rows.push({
        ...row(`claim: ${ttl} s${isUntidy ? ", untidy" : ""}`, "points off", off, 5, 1, note),
        ratio: 5 / Math.max(off, 0.05),
      });
    }
  }
  return [...rows, ...(await realCaches())];
}

const FLEET_SIZES = [12, 20, 30, 40];

/** A row is the worst of four fleets. A log that is said not to fit claims nothing, and so is 0 points off. */
function realCaches() {
  return Array.fromAsync(Object.entries(CACHES), async ([name, cache]: [string, RealCache]) => {
    const fleets = await Array.fromAsync(FLEET_SIZES, (projects) => {
      const asks = asksBehind(cache, { seed: `claims benchmark of ${projects}`, projects, start: FIRST_DAY, days: 28 });
      return quickClaim(asks, cache.application, 28, cache.stated);
    });
    const claimed = fleets.filter(({ claim }) => claim);
    const off = Math.max(
      0,
      ...claimed.map(({ claim, truth }) => 100 * Math.abs(claim.page_waiting_saved - truth.pageShare)),
    );
    const answers = fleets.map(({ claim, truth }) =>
      claim ? `${wholePercent(claim.page_waiting_saved)} of a true ${wholePercent(truth.pageShare)}` : "does not fit",
    );
    return { ...row(`cache: ${name}`, "points off", off, 10, 1, answers.join("; ")), ratio: 10 / Math.max(off, 0.1) };
  });
}
