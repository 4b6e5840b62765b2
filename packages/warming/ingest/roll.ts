// Fills the rollup from the log.

import * as z from "zod";
import { literal } from "../../runtime/clickhouse.ts";
import { DAY_SECONDS, SECOND } from "../../runtime/time.ts";
import { ENTRY } from "./entries.ts";
import { LOG_READ_SETTINGS } from "./query-log.ts";
import type { Reader } from "./reader.ts";
import { loggedVariants } from "./requests.ts";
import { ROLLUP_COLUMNS, ROLLUP_KIND, ROLLUP_TABLE, TEXT_REACH_DAYS } from "./rollup-format.ts";
import type { Span } from "./spans.ts";
import { SLICE, sealedSlices, spansOf } from "./spans.ts";

const STEP_SECONDS = 6 * 3600;

/** The start of each slice that the rollup holds from `from` on. */
export async function rolledSlices({ clickhouse, stored, scope }: Reader, from: number): Promise<Set<number>> {
  if (stored !== "usable") return new Set();
  const { slices } = await clickhouse.one(z.object({ slices: z.array(z.int()) }), {
    sql: `SELECT groupUniqArray(slice) AS slices FROM ${ROLLUP_TABLE} WHERE scope = ${literal(scope)} AND kind = ${ROLLUP_KIND.slice} AND slice >= ${from}`,
    seconds: 60,
    settings: LOG_READ_SETTINGS,
  });
  return new Set(slices);
}

/** Writes the sealed slices since `from` that are missing, oldest first. It starts no step once half of `budgetMs` is spent. */
export async function roll(reader: Reader, from: number, now: Date, budgetMs: number): Promise<void> {
  if (reader.rollup !== "on" || reader.stored !== "usable") return;
  const held = await rolledSlices(reader, from);
  const missing = sealedSlices(from, now).filter((slice) => !held.has(slice));
  const stopAt = performance.now() + budgetMs / 2;
  for (const span of spansOf(missing, STEP_SECONDS)) {
    if (performance.now() < stopAt) await rollStep(reader, span, Math.ceil(budgetMs / 2 / SECOND));
  }
}

export async function rollStep(reader: Reader, [from, to]: Span, seconds: number): Promise<void> {
  const scope = literal(reader.scope);
  const hasText = (kind: number): string => `variant_id IN (
    SELECT variant_id FROM ${ROLLUP_TABLE} WHERE scope = ${scope} AND kind = ${kind} AND last >= ${to - TEXT_REACH_DAYS * DAY_SECONDS})`;
  const { text, "repeated text": repeated, slice } = ROLLUP_KIND;
  await reader.clickhouse.run({
    sql: `
      INSERT INTO ${ROLLUP_TABLE} (${ROLLUP_COLUMNS})
      SELECT * FROM (
        SELECT ${scope}, row_kind, if(row_kind IN (${text}, ${repeated}), 0, slice), project_id, variant_id, shape_hash,
          arrayMin(entry -> ${ENTRY.first}, entries), arrayMax(entry -> ${ENTRY.last}, entries), length(entries),
          arrayMax(entry -> ${ENTRY.slowestMs}, entries), if(row_kind IN (${text}, ${repeated}), query, '')
        FROM (
          SELECT *, row_number() OVER (PARTITION BY variant_id ORDER BY slice DESC, kind) = 1 AND NOT ${hasText(repeated)} AS needs_text,
            if(sum(length(entries)) OVER (PARTITION BY variant_id) > 1 OR ${hasText(text)}, ${repeated}, ${text}) AS text_kind
          FROM (${loggedVariants(reader, [[from, to]], { bySlice: true })})
        )
        ARRAY JOIN if(needs_text, [kind, text_kind], [kind]) AS row_kind
        UNION ALL
        SELECT ${scope}, ${slice}, toUInt32(arrayJoin(range(${from}, ${to}, ${SLICE}))), '', 0, 0, 0, 0, 0, 0, ''
      )
      ORDER BY row_kind = ${slice}`,
    seconds,
    // One block becomes one part, which every replica has whole or not at all.
    settings: {
      ...LOG_READ_SETTINGS,
      max_insert_threads: "1",
      min_insert_block_size_rows: "1000000000",
      min_insert_block_size_bytes: "0",
      wait_end_of_query: 1,
    },
  });
}
