// The registered projects, a page at a time, each with the status of its suggestions.

import sql from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";
import type { ScanSettings } from "../settings.ts";
import { shownStatus, status } from "./suggestions.ts";

export const listedProject = z.object({
  id: z.string(),
  name: z.string().nullable(),
  parent_id: z.string().nullable(),
  ingested_event: z.boolean(),
  ai_approved: z.boolean(),
  set_up: z.boolean(),
  last_engaged_at: z.date().nullable(),
  last_member_login_at: z.date().nullable(),
  last_seen_at: z.date().nullable(),
  /** These two are its root's, as on the suggestion routes. */
  status,
  generated_at: z.date().nullable(),
});
type ListedProject = z.infer<typeof listedProject>;

interface Listing {
  /** The id of the last project on the page before. */
  after: string;
  limit: number;
  status?: ListedProject["status"];
}

/** In the order of their ids' bytes. */
export function listProjects(
  db: Postgres,
  { after, limit, status }: Listing,
  settings: ScanSettings,
  now: Date,
): Promise<ListedProject[]> {
  return db.rows(
    listedProject,
    sql`
      select own.id, own.name, own.parent_id, own.ingested_event, own.ai_approved, own.set_up, own.last_engaged_at,
        own.last_member_login_at, own.last_seen_at, ${shownStatus(settings, now)} as status, p.generated_at
      from projects own join projects p on p.id = coalesce(own.parent_id, own.id)
      where own.id > ${after} and ${status ? sql`${shownStatus(settings, now)} = ${status}` : sql`true`}
      order by own.id limit ${limit}`,
  );
}
