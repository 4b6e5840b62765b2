// Projects that were deleted. The operator's log still holds their queries, so each read must be told to leave them out.
// Those reads name the deleted ids, so the ids also show in the operator's query log.

import sql from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";
import type { WarmingSettings } from "../settings.ts";

/** A deletion counts only while no registered project has that id, so registering the project again undoes it. */
export function noteDeletion(db: Postgres, project: string, now: Date): Promise<void> {
  return db.run(sql`
    insert into deletions (project_id, deleted_at) values (${project}, ${now})
    on conflict (project_id) do update set deleted_at = excluded.deleted_at, erased = false`);
}

const deletion = z.object({ project_id: z.string(), deleted_at: z.date() });
type Deletion = z.infer<typeof deletion>;

export async function deletedProjects(db: Postgres): Promise<string[]> {
  const rows = await db.rows(deletion, sql`select * from deleted_projects`);
  return rows.map(({ project_id }) => project_id);
}

/** Oldest first. */
export function unerasedDeletions(db: Postgres, before: Date): Promise<Deletion[]> {
  return db.rows(
    deletion,
    sql`select * from deleted_projects where not erased and deleted_at < ${before} order by deleted_at`,
  );
}

export function noteErased(db: Postgres, ids: string[], before: Date): Promise<void> {
  return db.run(
    sql`update deletions set erased = true where project_id = any(${ids}::text[]) and deleted_at < ${before}`,
  );
}

/** Those that are never selected, shown or warmed. */
export async function barredProjects(db: Postgres, settings: Pick<WarmingSettings, "BLOCKLIST">): Promise<Set<string>> {
  return new Set([...(await deletedProjects(db)), ...settings.BLOCKLIST]);
}
