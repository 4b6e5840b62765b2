// The sample's query log. The made-up application is a PostHog, so that the default profile reads it.

import { stableFraction } from "../../runtime/hash.ts";
import { DAY, floorTo, HOUR } from "../../runtime/time.ts";
import type { LogRow } from "../clickhouse-tables.ts";

const DAYS = 28;

/** Who opens a dashboard, at what hour of the fleet's day, on which days of its week, and how reliably. */
type Habit = [
  project: number,
  hour: number,
  weekdays: number[],
  reliability: number,
  ...tiles: [query: object, ms: number][],
];

const WORKDAYS = [0, 1, 2, 3, 4];
const overview = (date_from: string): object => ({ kind: "WebOverviewQuery", dateRange: { date_from } });
const table = (breakdownBy: string): object => ({ kind: "WebStatsTableQuery", breakdownBy });

const HABITS: Habit[] = [
  [1, 8.8, [...WORKDAYS, 5, 6], 0.9, [overview("-7d"), 6000], [table("Page"), 9000]],
  [1, 16.7, WORKDAYS, 0.7, [overview("-7d"), 6000]],
  [1, 9.7, [0], 1, [overview("-30d"), 21_000]],
  [2, 14.6, WORKDAYS, 0.9, [{ kind: "WebGoalsQuery", dateRange: { date_from: "-14d" } }, 12_000]],
  [3, 1.7, WORKDAYS, 0.8, [table("DeviceType"), 4000]],
  [8, 10.6, [0], 1, [table("Page"), 15_000]],
];

export function sampleRequest(id: string, time: number, project: string | number, query: object, ms = 0): LogRow {
  return [id, Math.floor(time), "QueryFinish", true, "Select", JSON.stringify({ team_id: project, query }), ms];
}

export function sampleTable(n: number): object {
  return table(`Property ${n}`);
}

/** Four weeks up to this hour. Days count from its start, so the sample is the same whenever it is made. */
export function sampleLog(now: Date): LogRow[] {
  const start = floorTo(now, HOUR).getTime() - DAYS * DAY;
  return Array.from({ length: DAYS }).flatMap((_, day) => {
    const at = (hour: number): number => start + day * DAY + hour * HOUR;
    const visits = HABITS.flatMap(([project, hour, weekdays, reliability, ...tiles], index) => {
      const chance = (what: string): number => stableFraction(`${what} ${index} ${day}`);
      if (!weekdays.includes(day % 7) || chance("comes") >= reliability) return [];
      return tiles.map(([query, ms], tile) =>
        sampleRequest(`${day} ${index} ${tile}`, at(hour + 0.7 * (chance("when") - 0.5)), project, query, ms),
      );
    });
    // Nobody could foresee these: a look at any time of day, and a question that is asked once.
    const glance = sampleRequest(`${day} glance`, at(22 * stableFraction(`glance ${day}`)), 4, overview("-7d"), 2500);
    const oneOff = sampleRequest(`${day} once`, at(15), 2, sampleTable(day), 5000);
    return [...visits, ...(day % 3 ? [oneOff] : [glance])];
  });
}
