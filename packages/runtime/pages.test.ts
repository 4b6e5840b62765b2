import sql from "sql-template-tag";
import { expect, test } from "vitest";
import * as z from "zod";
import { range } from "../../test/support/random.ts";
import { usePostgres } from "../../test/support/use-postgres.ts";
import { inPages } from "./pages.ts";

const { db } = await usePostgres();

test.each([
  [0, 1, []],
  [4999, 1, [4999]],
  [5000, 0, [5000]],
  [5001, 1, [5000, 1]],
  [4, 1_000_000, [4]],
  [5, 1_000_000, [4, 1]],
  [3, 9_000_000, [1, 1, 1]],
  [5001, 1000, [4000, 1001]],
])("%i rows of %i bytes come once each, in order, in pages of %j", async (rows, bytes, sizes) => {
  const rowsAfter = (last) =>
    sql`select n, ${bytes}::int as bytes from generate_series(1, ${rows}::int) n where n > ${last?.n ?? 0} order by n`;
  const pages = await Array.fromAsync(inPages(db, z.object({ n: z.int() }), rowsAfter));
  expect(pages.map((page) => page.length)).toEqual(sizes);
  expect(pages.flat().map(({ n }) => n - 1)).toEqual(range(rows));
});
