// The cron job that a team would write in place of a forecast. Each UTC midnight it lists the popular queries and each
// project's working hours. In those hours it recomputes, on the hour, each listed result that would expire within the hour.
import { DAY } from "./fleet.ts";
import type { Demand, Policy, Refresh, Stretch } from "./policies.ts";

const HOUR = 3600;
const WEEK_HOURS = 7 * 24;

export interface Cron {
  /** A query is popular if it was asked for on `minDays` of the last `lookbackDays`. */
  lookbackDays: number;
  minDays: number;
  /** A project's working hours are its busiest run of `hoursADay`, on its busiest `daysAWeek`, over all its past. */
  hoursADay: number;
  daysAWeek: number;
}

const upTo = (length: number) =>
  Array(length)
    .fill(0)
    .map((_, index) => index);
const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);
const hourOfWeek = (time: number) => Math.floor(time / HOUR) % WEEK_HOURS;

/** `requests` has a count for each hour of the week. */
function workingHours(requests: number[], { hoursADay, daysAWeek }: Cron): Set<number> {
  const requestsIn = (hours: number[]) => sum(hours.map((hour) => requests[hour]));
  const shiftsFrom = (opens: number) =>
    upTo(7).map((day) => upTo(hoursADay).map((hour) => (24 * day + opens + hour) % WEEK_HOURS));
  const byHourOfDay = upTo(24).map((hour) => requestsIn(upTo(7).map((day) => 24 * day + hour)));
  const byOpening = upTo(24).map((opens) => sum(upTo(hoursADay).map((hour) => byHourOfDay[(opens + hour) % 24])));
  const shifts = shiftsFrom(byOpening.indexOf(Math.max(...byOpening)));
  const busiestFirst = shifts.toSorted((a, b) => requestsIn(b) - requestsIn(a));
  return new Set(busiestFirst.slice(0, daysAWeek).flat());
}

/** The job's runs for one project, on each of these days. */
function runsOf(demands: Demand[], cron: Cron, days: number[]): Refresh[][] {
  const requests: number[][] = days.map(() => Array(WEEK_HOURS).fill(0));
  // Each request is counted on the first day that can know of it, and each day then adds the counts of the day before.
  for (const { asks } of demands)
    for (const { at } of asks) {
      const knownOn = Math.max(Math.floor(at / DAY) + 1 - days[0], 0);
      if (knownOn < days.length) requests[knownOn][hourOfWeek(at)]++;
    }
  return days.map((day, index) => {
    if (index) requests[index] = requests[index].map((count, hour) => count + requests[index - 1][hour]);
    const working = workingHours(requests[index], cron);
    return upTo(24)
      .map((hour) => day * DAY + hour * HOUR)
      .filter((at) => working.has(hourOfWeek(at)))
      .map((at) => ({ at, neededUntil: at + HOUR }));
  });
}

/** The job runs on each UTC day that the stretch touches, and knows only the days before. */
export function cronJob(demands: Demand[], cron: Cron, { from, until }: Stretch): Policy["refreshesOf"] {
  const firstDay = Math.floor(from / DAY);
  const days = upTo(Math.ceil(until / DAY) - firstDay).map((index) => firstDay + index);
  const projects = Map.groupBy(demands, ({ project }) => project);
  const runs = new Map([...projects].map(([project, own]) => [project, runsOf(own, cron, days)]));
  return ({ project, asks }) => {
    const askedOn = [...new Set(asks.map(({ at }) => Math.floor(at / DAY)))];
    const isPopularOn = (day: number) =>
      askedOn.filter((asked) => asked >= day - cron.lookbackDays && asked < day).length >= cron.minDays;
    const refreshes: Refresh[] = [];
    for (const [index, day] of days.entries()) if (isPopularOn(day)) refreshes.push(...runs.get(project)[index]);
    return refreshes;
  };
}
