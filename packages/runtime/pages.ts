// Neon's HTTP protocol has no cursors, and an answer may have 64 MB at most. So a long result is read in pages, by key.

import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "./postgres.ts";

const PAGE_ROWS = 5000;
const PAGE_BYTES = 4_000_000;

/**
 * `rowsAfter` gives a SELECT for the rows that follow the given one, in the order of their key. It must also have a
 * column `bytes`, for about how large each row is.
 */
export async function* inPages<Row>(
  db: Postgres,
  row: z.ZodType<Row>,
  rowsAfter: (last: Row | undefined) => Sql,
): AsyncGenerator<Row[]> {
  let last: Row | undefined;
  for (let hasMore = true; hasMore; ) {
    const found = await db.rows(
      z.looseObject({ found: z.number() }),
      sql`
        select * from (
          select *, (count(*) over ())::int as found, (sum(bytes) over (rows unbounded preceding) - bytes)::float8 as bytes_before
          from (${rowsAfter(last)} limit ${PAGE_ROWS}) page
        ) sized where bytes_before < ${PAGE_BYTES}`,
    );
    const page = found.map((one) => row.parse(one));
    const beforeCut = found[0]?.found ?? 0;
    hasMore = beforeCut === PAGE_ROWS || beforeCut > page.length;
    last = page.at(-1);
    if (page.length) yield page;
  }
}
