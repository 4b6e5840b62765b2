// The table `demand_slices`: which slices of the log have been read into the store, and so up to when it is complete.

import sql from "sql-template-tag";
import * as z from "zod";
import { epochSeconds, MINUTE, plus } from "../../runtime/time.ts";
import type { FlawCounts } from "./flaws.ts";
import { addFlaws, flawCounts } from "./flaws.ts";
import { SLICE, slicesIn } from "./spans.ts";
import type { DemandStore } from "./store.ts";

/** A server writes its log every few seconds. So a slice that was checked this long after its end is taken to be complete. */
export const SEAL_SECONDS = 900;

const readSlice = z.object({
  slice: z.number(),
  /** The log's rows of all kinds, when the slice was last checked. Null if its demand was imported, and is final. */
  log_rows: z.number().nullable(),
  checked_at: z.number(),
  flaws: flawCounts,
});
export type ReadSlice = z.infer<typeof readSlice>;

function readMarks({ db, scope }: DemandStore, from: number): Promise<ReadSlice[]> {
  return db.rows(
    readSlice,
    sql`
      select slice::float8 * ${SLICE} as slice, log_rows, date_part('epoch', checked_at) as checked_at, flaws from demand_slices
      where scope = ${scope} and slice >= ${Math.floor(from / SLICE)}`,
  );
}

/** By their starts. A check that lies well in the future may be from before the clock was set back, and proves nothing. */
function trusted(marks: ReadSlice[], now: Date): Map<number, ReadSlice> {
  const latest = epochSeconds(plus(now, 5 * MINUTE));
  const sound = marks.filter(({ checked_at, log_rows }) => checked_at <= latest || log_rows === null);
  return new Map(sound.map((mark) => [mark.slice, mark]));
}

export async function readSlices(store: DemandStore, from: number, now: Date): Promise<Map<number, ReadSlice>> {
  return trusted(await readMarks(store, from), now);
}

/** Whether the store has every row of the slice that reached the log up to so many seconds late. */
export function isComplete(read: ReadSlice | undefined, lateSeconds: number): boolean {
  return read !== undefined && (read.log_rows === null || read.checked_at >= read.slice + SLICE + lateSeconds);
}

/** Call this only once the slices' demand is stored. An import never replaces what a read of the log has recorded. */
export function markSlices({ db, scope }: DemandStore, slices: ReadSlice[]): Promise<void> {
  return db.run(sql`
    insert into demand_slices (scope, slice, log_rows, checked_at, flaws)
    select ${scope}, slice / ${SLICE}, log_rows, to_timestamp(checked_at), flaws
    from json_to_recordset(${JSON.stringify(slices)}) as given(slice bigint, log_rows float8, checked_at float8, flaws jsonb)
    order by slice
    on conflict (scope, slice) do update set log_rows = excluded.log_rows, checked_at = excluded.checked_at, flaws = excluded.flaws
    where excluded.log_rows is not null`);
}

/** Slices that have not begun were marked before the clock was set back. Once it caught up, they would pass for read. */
export function forgetSlicesAfter({ db, scope }: DemandStore, time: number): Promise<void> {
  // One slice is spared, which a machine whose clock is a little ahead may have begun.
  return db.run(sql`
    delete from demand_slices where scope = ${scope} and slice > ${Math.floor(time / SLICE) + 1} and log_rows is not null`);
}

/** What the store has of the time from some slice up to now. Times are epoch seconds. */
interface Extent {
  /** It lacks no row from before this time. */
  completeUntil: number;
  /** It has nothing from after this time. */
  readUntil: number;
  /** How much of that time has not been read at all. */
  unreadSeconds: number;
  flaws: FlawCounts;
}

/** `now` may be when a long task began. A slice that another ingest has checked since then still counts as read. */
export async function readExtent(store: DemandStore, from: number, now: Date): Promise<Extent> {
  const marks = await readMarks(store, from);
  const [read, checked] = [new Set(marks.map(({ slice }) => slice)), trusted(marks, now)];
  const slices = slicesIn([from, epochSeconds(now)]);
  const ends = marks.map(({ slice, checked_at }) => Math.min(slice + SLICE, checked_at));
  return {
    completeUntil: slices.find((slice) => !isComplete(checked.get(slice), SEAL_SECONDS)) ?? from,
    readUntil: Math.min(Math.max(from, ...ends), epochSeconds(now)),
    unreadSeconds: SLICE * slices.filter((slice) => !read.has(slice)).length,
    flaws: addFlaws(marks.map(({ flaws }) => flaws)),
  };
}
