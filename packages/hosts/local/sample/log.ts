// The sample's query log. The made-up application is a PostHog, so that the default profile reads it.

import { literal } from "../../../runtime/clickhouse-sql.ts";
import { stableFraction } from "../../../runtime/hash.ts";
import { DAY, floorTo, HOUR } from "../../../runtime/time.ts";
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

/** It is never run. --untagged needs only that it names the project, and differs from one query to another. */
function sqlOf(project: string | number, query: object): string {
  return `SELECT count() FROM events WHERE team_id = ${literal(String(project))} AND tile = ${literal(JSON.stringify(query))}`;
}

function sampleRequest(
  id: string,
  time: number,
  project: string | number,
  query: object,
  ms: number,
  cache_hit?: true,
): LogRow {
  const comment = JSON.stringify({ team_id: project, query, cache_hit });
  return {
    id,
    time: Math.floor(time),
    comment,
    ms,
    untagged: { query: cache_hit ? "SELECT 1" : sqlOf(project, query) },
  };
}

function sampleTable(n: number): object {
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

const ZONES = [-8, -5, -5, 0, 1, 1, 9];

/** The log of a larger fleet, whose people look at their dashboards in the working hours of their own zones. */
export function officeLog(projects: string[], now: Date): LogRow[] {
  const today = floorTo(now, DAY).getTime();
  const tiles = projects.flatMap((project) =>
    Array.from({ length: 1 + Math.floor(6 * stableFraction(`tiles ${project}`)) }, (_, tile) => ({ project, tile })),
  );
  const rows = tiles.flatMap(({ project, tile }) => {
    const trait = (what: string): number => stableFraction(`${what} ${project} ${tile}`);
    const hour =
      8 + 9 * trait("hour") ** 2 - (ZONES[Math.floor(stableFraction(`zone ${project}`) * ZONES.length)] ?? 0);
    const [query, ms] = [sampleTable(tile), Math.round(400 * 50 ** trait("cost"))];
    return Array.from({ length: DAYS + 1 }, (_, ago) => today - ago * DAY).flatMap((day, ago) => {
      const chance = (what: string): number => trait(`${what} ${ago}`);
      const isWorkday = new Date(day).getUTCDay() % 6 > 0;
      if (chance("comes") >= (isWorkday ? 0.1 + 0.85 * trait("keen") : 0.04)) return [];
      const time = day + (hour + 4 * trait("spread") * (chance("when") - 0.5)) * HOUR;
      const id = `${project} ${tile} ${ago}`;
      const reload =
        chance("reloads") < 0.3 ? [sampleRequest(`${id} again`, time + HOUR / 6, project, query, 3, true)] : [];
      return [sampleRequest(id, time, project, query, ms), ...reload];
    });
  });
  return rows.filter(({ time }) => time <= now.getTime());
}
