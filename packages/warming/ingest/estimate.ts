// What a read of the log would take, found without making it.

import * as z from "zod";
import { LOG_READ_SETTINGS } from "./query-log.ts";
import type { Reader } from "./reader.ts";
import type { Span } from "./spans.ts";

const SAMPLED_ROWS = 1000;
/** About what a row's other columns add to its comment. */
const OTHER_BYTES = 70;

/** Uncompressed, as ClickHouse counts `read_bytes`. It counts whole days' rows by their dates alone, which are the log's key. */
export async function estimateGigabytes({ clickhouse, source }: Reader, spans: Span[]): Promise<number> {
  if (!spans.length) return 0;
  const days = spans.map(
    ([from, to]) => `event_date BETWEEN toDate(toDateTime(${from})) AND toDate(toDateTime(${to}))`,
  );
  const rows = `FROM ${source} WHERE ${days.join(" OR ")}`;
  const { bytes } = await clickhouse.one(z.object({ bytes: z.number() }), {
    sql: `
      SELECT /* forerunner: estimate */ (SELECT count() ${rows})
        * (SELECT avgOrDefault(length(log_comment)) + ${OTHER_BYTES} FROM (SELECT log_comment ${rows} LIMIT ${SAMPLED_ROWS})) AS bytes`,
    seconds: 30,
    settings: { ...LOG_READ_SETTINGS, max_block_size: String(SAMPLED_ROWS), max_threads: 1 },
  });
  return bytes / 1e9;
}
