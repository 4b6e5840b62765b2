// Whether a project's events have changed since its last scan. The checker and `savings` both ask here.

import * as z from "zod";
import { DAY } from "../../runtime/time.ts";

/** A name is established with this many events, on this many dates. */
export const ESTABLISHED = { events: 20, days: 5 };
/** A name has stopped after this many days with no event. */
export const SILENT_DAYS = 7;
/** A name is large with this share of its window's events. It has shifted if it has grown or shrunk by this factor. */
const SHIFT = { share: 0.1, factor: 3 };
/** Of each kind of change, the largest few are named. */
const NAMED = 10;

/** A window's events by name. */
export const counts = z.object({
  at: z.iso.datetime(),
  window_days: z.number(),
  total: z.number(),
  names: z.array(
    z.object({
      /** ClickHouse's hash of the name. */
      key: z.string(),
      name: z.string(),
      events: z.number(),
      is_established: z.boolean(),
      /** It has an event in the window's last `SILENT_DAYS`. */
      is_recent: z.boolean(),
    }),
  ),
  /** The most events that any name has which is not listed. */
  most_unlisted: z.number(),
});
export type Counts = z.infer<typeof counts>;

export const change = z.object({
  change: z.enum(["new", "stopped", "shifted", "volume"]),
  /** Null for `volume`, which is of all names. */
  name: z.string().nullable(),
  events_before: z.number(),
  events_now: z.number(),
});
export type Change = z.infer<typeof change>;

/** Only such a name can later be found to have stopped. */
function isWatched({ is_established, is_recent }: Counts["names"][number]): boolean {
  return is_established && is_recent;
}

/** A later read must list these names, however few events they have by then. */
export function watchedKeys({ names }: Counts): string[] {
  return names.filter(isWatched).map(({ key }) => key);
}

/** Empty if nothing has changed. `now` must list each of the `watchedKeys` of `before` that has an event. */
function changesBetween(before: Counts, now: Counts): Change[] {
  const [earlier, later] = [before, now].map(({ names }) => new Map(names.map((one) => [one.key, one])));
  const started = now.names.flatMap(({ key, name, events, is_established }): Change[] => {
    // Only the busiest names are kept. One that was not may still have had as many events as the busiest that was dropped.
    const atMost = earlier?.get(key)?.events ?? before.most_unlisted;
    if (!is_established || atMost > events / 10) return [];
    return [{ change: "new", name, events_before: earlier?.get(key)?.events ?? 0, events_now: events }];
  });
  const stopped = before.names.filter(isWatched).flatMap(({ key, name, events }): Change[] => {
    if (later?.get(key)?.is_recent) return [];
    return [{ change: "stopped", name, events_before: events, events_now: later?.get(key)?.events ?? 0 }];
  });
  const [smaller, larger] = [Math.min(before.total, now.total), Math.max(before.total, now.total)];
  const volume: Change[] =
    larger > 0 && larger >= 2 * smaller
      ? [{ change: "volume", name: null, events_before: before.total, events_now: now.total }]
      : [];
  const named = new Set([...started, ...stopped].map(({ name }) => name));
  const shifted = shiftsBetween(before, now).filter(({ name }) => !named.has(name));
  return [...started.slice(0, NAMED), ...stopped.slice(0, NAMED), ...shifted.slice(0, NAMED), ...volume];
}

/** A large name must also be established, or one day's burst would count twice: as it comes, and as it leaves the window. */
function shiftsBetween(before: Counts, now: Counts): Change[] {
  const largeIn = ({ names, total }: Counts): Counts["names"] =>
    names.filter((one) => isWatched(one) && one.events >= SHIFT.share * total);
  const eventsIn = ({ names, most_unlisted }: Counts, key: string): number =>
    names.find((one) => one.key === key)?.events ?? most_unlisted;
  const fallen = largeIn(before)
    .map(({ key, name, events }) => ({ name, events_before: events, events_now: eventsIn(now, key) }))
    .filter(({ events_before, events_now }) => events_before >= SHIFT.factor * events_now);
  const grown = largeIn(now)
    .map(({ key, name, events }) => ({ name, events_before: eventsIn(before, key), events_now: events }))
    .filter(({ events_before, events_now }) => events_now >= SHIFT.factor * events_before);
  return [...fallen, ...grown].map((shift) => ({ change: "shifted", ...shift }));
}

interface Comparison {
  changes: Change[];
  /** Why the project is to be scanned again. Undefined if its last batch still holds. */
  reason: "changed" | "batch_too_old" | undefined;
}

/** `last` was counted before its last scan. `longestDays` is `unchanged_refresh_days`. */
export function compareWithLastScan(last: Counts, now: Counts, longestDays: number): Comparison {
  const changes = changesBetween(last, now);
  if (changes.length) return { changes, reason: "changed" };
  const isTooOld = Date.parse(now.at) - Date.parse(last.at) >= longestDays * DAY;
  return { changes, reason: isTooOld ? "batch_too_old" : undefined };
}

export function describeChange({ change, name, events_before, events_now }: Change): string {
  const what = {
    new: `"${name}" is new`,
    stopped: `"${name}" has stopped`,
    shifted: `"${name}" has ${events_now > events_before ? "grown" : "shrunk"}`,
    volume: "the total has moved",
  }[change];
  return `${what} (${events_before.toLocaleString("en-US")} events then, ${events_now.toLocaleString("en-US")} now)`;
}
