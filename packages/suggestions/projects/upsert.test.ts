import sql from "sql-template-tag";
import { expect, test } from "vitest";
import { range } from "../../../test/support/random.ts";
import { usePostgres } from "../../../test/support/use-postgres.ts";

const postgres = await usePostgres();

async function rowsRead() {
  await postgres.db.run(sql`select pg_stat_force_next_flush()`);
  const [{ rows }] = await postgres.rows(
    sql`select (seq_tup_read + idx_tup_fetch)::int as rows from pg_stat_user_tables where relname = 'projects'`,
  );
  return rows;
}

test("the first children are checked in a few reads each, though Postgres's statistics say that there are none", async () => {
  await postgres.addProjects(...range(1000).map((n) => `root-${n}`));
  await postgres.db.run(sql`analyze projects`);
  const before = await rowsRead();
  await postgres.addProjects(...range(1000).map((n) => ({ id: `child-${n}`, parent_id: `root-${n}` })));
  const read = (await rowsRead()) - before;
  // Fewer reads than children would mean that Postgres was not counting them.
  expect(read).toBeGreaterThan(1000);
  expect(read).toBeLessThan(20_000);
});
