import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import { inBatches } from "../../runtime/batches.ts";
import { InputError } from "../../runtime/errors.ts";
import type { Postgres } from "../../runtime/postgres.ts";

export function unknownProject(id: string): InputError {
  return new InputError(`There is no project "${id}".`, 404);
}

/** The root that an id stands for, as a subquery. */
export function rootOf(id: string): Sql {
  return sql`(select coalesce(parent_id, id) from projects where id = ${id})`;
}

/** The ids whose events count for the root `p`, as a subquery. */
export const familyIds = sql`array(select p.id union all select id from projects where parent_id = p.id)`;

export async function deleteProject(db: Postgres, id: string): Promise<void> {
  const [found] = await db.inTurn(
    z.object({ has_children: z.boolean() }),
    // An open check stays, with no project, so that its checker still hands the slot on. So does a refresh, to count
    // toward the day's limit, and a scan that may yet report its cost.
    sql`
      with target as (
        select id, exists (select from projects where parent_id = ${id}) as has_children from projects where id = ${id}
      ), forgotten as (
        delete from requests r using target t
        where r.project_id = t.id and not t.has_children and r.state <> 'checking' and r.tick_id is not null and not r.owes_cost
      ), called_off as (
        update requests r set state = 'closed', reason = 'deleted', send_owed = false,
          events = null, active_days = null, counts = null, changes = null
        from target t where r.project_id = t.id and not t.has_children and (r.tick_id is null or r.owes_cost)
      ), removed as (
        delete from projects p using target t where p.id = t.id and not t.has_children
      )
      select has_children from target`,
  );
  if (!found) throw unknownProject(id);
  if (found.has_children) throw new InputError(`Project "${id}" has children. Delete or move them first.`, 409);
}

/** Those of `ids` that are not projects, in order. */
export async function strangersAmong(db: Postgres, ids: string[]): Promise<string[]> {
  const rows = await db.rows(
    z.object({ id: z.string() }),
    sql`select unnest(${ids}::text[]) as id except select id from projects order by 1`,
  );
  return rows.map(({ id }) => id);
}

/** The first of `ids` whose stored `column` is other than `empty`. */
export async function firstWithValue(
  db: Postgres,
  column: string,
  empty: boolean | null,
  ids: string[],
): Promise<string | undefined> {
  for await (const batch of inBatches(ids, { count: 50_000 })) {
    const [found] = await db.rows(
      z.object({ id: z.string() }),
      sql`select id from unnest(${batch}::text[]) with ordinality as given(id, position) join projects p using (id)
        where to_jsonb(p) -> ${column}::text <> ${JSON.stringify(empty)}::jsonb order by position limit 1`,
    );
    if (found) return found.id;
  }
}
