// ClickHouse logs each query twice: as it starts, with a duration of 0, and as it ends. An export without the column
// `type` does not say which row is which, so every request would count twice.

import type { OpenedFile } from "../../files/read.ts";
import type { LogRow } from "../../hosts/local/clickhouse-tables.ts";
import { digest } from "../../runtime/hash.ts";
import { SECOND } from "../../runtime/time.ts";
import { batchesOf, type Reporter } from "./reading.ts";

/** A duration of 0 is read as 1, since 0 stands for an unknown one. */
function mayBeStart({ ms }: LogRow): boolean {
  return ms === 1;
}

/**
 * The file's rows, with one for each query. Rows are of one query if they agree on its id, its text and the second in
 * which it began, as far as the file has those. `onRepeat` hears of each row that is left out.
 */
export async function* oneRowPerQuery(
  reporter: Reporter,
  file: OpenedFile<LogRow>,
  onRepeat: () => void,
): AsyncGenerator<LogRow[]> {
  const hasIds = file.has("query_id") || file.has("initial_query_id");
  const seen = new Set<string>();

  /** The row's own key, and then those of the seconds on either side, since its time may have been cut to the second. */
  function keysOf({ id, time, isInitial, comment, ms, untagged }: LogRow): string[] {
    const query = digest(JSON.stringify([hasIds && id, isInitial, comment, untagged]));
    const began = Math.floor((time - (ms ?? 0)) / SECOND);
    return ms ? [0, -1, 1].map((slack) => `${query} ${began + slack}`) : [query];
  }

  function isFirst(row: LogRow): boolean {
    const [own = "", ...near] = keysOf(row);
    // With no ids, two rows that both ended may be two people's requests. Only a start can be told to be a repeat.
    const isRepeat = (hasIds || mayBeStart(row)) && [own, ...near].some((key) => seen.has(key));
    if (isRepeat) onRepeat();
    else if (hasIds || !mayBeStart(row)) seen.add(own);
    return !isRepeat;
  }

  // The row to keep is the one with the duration, and it may stand anywhere. So possible starts wait for a second read.
  let hasStarts = false;
  for await (const rows of batchesOf(reporter, file)) {
    hasStarts ||= rows.some(mayBeStart);
    yield rows.filter((row) => !mayBeStart(row) && isFirst(row));
  }
  if (!hasStarts) return;
  for await (const rows of batchesOf(reporter, file)) yield rows.filter((row) => mayBeStart(row) && isFirst(row));
}
