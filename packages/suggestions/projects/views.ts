// A view is the application's report that someone has opened a project's suggestions. With `unseen_after_days`, a project
// whose suggestions nobody opens is not scanned again.

import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY, HOUR, plus } from "../../runtime/time.ts";
import { rootOf, unknownProject } from "./projects.ts";

/** With no view for this long, the application has probably stopped reporting them. */
const VIEWS_LAPSE_DAYS = 7;

/**
 * Notes the first and last of `times`, a relation with the column `at`. The one row is written only when it is an hour
 * behind, so that views do not queue for its lock.
 */
export function noteViews(times: Sql): Sql {
  return sql`
    insert into views (first_at, last_at)
    select first, last from (select min(at) as first, max(at) as last from ${times} times) given
    where first is not null
      and not exists (select from views where first_at <= first and last_at > last - make_interval(secs => ${HOUR / 1000}))
    on conflict (is_only_row) do update
      set first_at = least(views.first_at, excluded.first_at), last_at = greatest(views.last_at, excluded.last_at)`;
}

/** One statement, which does not wait for the lock of `inTurn`: it runs whenever a page is shown. */
export async function recordView(db: Postgres, id: string, now: Date): Promise<void> {
  const found = await db.rows(
    z.unknown(),
    sql`
      with seen as (
        update projects set last_seen_at = greatest(last_seen_at, ${now}) where id = ${rootOf(id)}
        returning ${now}::timestamptz as at
      ), noted as (${noteViews(sql`seen`)})
      select from seen`,
  );
  if (!found.length) throw unknownProject(id);
}

/** The stage's first view, or null while none has been reported lately. */
export function viewsSince(now: Date): Sql {
  return sql`(select first_at from views where last_at > ${plus(now, -VIEWS_LAPSE_DAYS * DAY)})`;
}

export async function readViewsSince(db: Postgres, now: Date): Promise<Date | null> {
  const [row] = await db.rows(z.object({ since: z.date().nullable() }), sql`select ${viewsSince(now)} as since`);
  return row?.since ?? null;
}

/** Whether the present batch of the root `p` has been seen. An import may have put the view on a child. */
export const isBatchSeen = sql`exists (
  select from projects own where (own.id = p.id or own.parent_id = p.id) and own.last_seen_at >= p.generated_at)`;

export const NO_VIEWS = `For ${VIEWS_LAPSE_DAYS} days the application has not reported that anyone opened a project's suggestions. Until it does, unseen_after_days cannot tell which projects nobody looks at, and skips none.`;
export const REPORT_VIEWS =
  "Have the application call POST /projects/{id}/suggestions/seen whenever someone opens the suggestions, or import last_seen_at.";
