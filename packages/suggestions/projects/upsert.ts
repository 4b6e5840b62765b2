import { randomUUID } from "node:crypto";
import type { Sql } from "sql-template-tag";
import sql from "sql-template-tag";
import * as z from "zod";
import { inBatches } from "../../runtime/batches.ts";
import { InputError, ServiceError } from "../../runtime/errors.ts";
import { digest } from "../../runtime/hash.ts";
import { newProjectId, projectId, storableText } from "../../runtime/ids.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { TURN_BEGINS } from "../../runtime/postgres.ts";
import { noteViews } from "./views.ts";

const time = z.iso.datetime({ offset: true }).refine((text) => {
  const offset = /[+-](\d\d):\d\d$/.exec(text)?.[1] ?? 0;
  return !text.startsWith("0000") && Number(offset) < 16;
}, "is out of range");

/** A key that is absent keeps its stored value. A null clears the value, or resets a flag to its default. */
export const projectInput = z.strictObject({
  id: newProjectId,
  name: storableText.max(1000).nullish(),
  parent_id: projectId.nullish(),
  ingested_event: z.boolean().nullish(),
  ai_approved: z.boolean().nullish(),
  set_up: z.boolean().nullish(),
  last_engaged_at: time.nullish(),
  last_member_login_at: time.nullish(),
  /** It only moves forward, so an earlier time or a null changes nothing. */
  last_seen_at: time.nullish(),
});
export type ProjectInput = z.infer<typeof projectInput>;

/** A project and where it stands in its input: a line, or an index. */
export interface PlacedProject {
  place: number;
  project: ProjectInput;
}

/** The SQLSTATE that our SQL function `refuse` raises. */
const REFUSED = "FR001";

/** A staged row's `last_seen_at`. It is staged under another key, so that merging the row cannot replace a later time. */
const SEEN_AT = sql`(given ->> 'seen_at')::timestamptz`;

/** All or nothing. `origin` stands before a place in an error: "index", or "FILE, line". Gives the number of projects. */
export async function upsertProjects(
  db: Postgres,
  input: Iterable<PlacedProject> | AsyncIterable<PlacedProject>,
  origin: string,
  now: Date,
): Promise<number> {
  const upsert = randomUUID();
  const seen = new Map<string, { place: number; values: string }>();
  /** The earliest and the latest `last_seen_at` of the input, in epoch milliseconds. */
  let views: number[] = [];

  async function* distinct(): AsyncGenerator<string> {
    for await (const { place, project } of input) {
      const values = digest(JSON.stringify(project));
      const first = seen.get(project.id);
      if (first && first.values !== values) {
        throw new InputError(
          `${origin} ${place}: id "${project.id}" is also at ${origin} ${first.place}, with other values`,
        );
      }
      if (first) continue;
      seen.set(project.id, { place, values });
      const { last_seen_at, ...rest } = project;
      if (!last_seen_at) {
        yield JSON.stringify({ ...rest, place });
        continue;
      }
      // A time in the future would count as a recent view until then.
      const seenAt = Math.min(Date.parse(last_seen_at), now.getTime());
      views = [Math.min(seenAt, views[0] ?? seenAt), Math.max(seenAt, views[1] ?? seenAt)];
      yield JSON.stringify({ ...rest, seen_at: new Date(seenAt), place });
    }
  }

  try {
    // Neon takes 64 MB a request and has no open transactions, so rows are staged and then merged in one.
    for await (const batch of inBatches(distinct(), { bytes: 4_000_000, size: (json) => json.length })) {
      await db.run(stage(upsert, `[${batch.join()}]`, now));
    }
    await db
      .with({ extraSeconds: seen.size / 2000 })
      .inTurn(
        z.unknown(),
        addNew(upsert, now),
        TURN_BEGINS,
        applyChanges(upsert),
        refuseBrokenFamilies(upsert, origin),
        noteViews(sql`(select unnest(${views.map((time) => new Date(time).toISOString())}::timestamptz[]) as at)`),
      );
    return seen.size;
  } catch (error) {
    throw error instanceof ServiceError && error.code === REFUSED ? new InputError(error.problem) : error;
  } finally {
    // The sweep removes what this cannot.
    await db.run(sql`delete from staged_projects where upsert_id = ${upsert}`).catch(() => {});
  }
}

/** Keeps only the rows that differ from what is stored, so that a small change holds the lock only briefly. */
function stage(upsert: string, projects: string, now: Date): Sql {
  return sql`
    insert into staged_projects (upsert_id, staged_at, part, projects)
    select ${upsert}, ${now}, part, json_agg(given)
    from json_array_elements(${projects}::json) as given
    left join lateral (select p from projects p where p.id = given ->> 'id' limit 1) found(stored) on true
    cross join unnest(array[
      case when (stored).id is null then 'new' else 'changed' end,
      case when given ->> 'parent_id' is not null then 'children' end]) as part
    where part is not null and ((stored).id is null or json_populate_record(stored, given) is distinct from stored
      or ${SEEN_AT} > coalesce((stored).last_seen_at, '-infinity'))
    group by part`;
}

/** The staged rows of one part, each as `given`. */
function staged(upsert: string, part: "new" | "changed" | "children"): Sql {
  return sql`(select json_array_elements(projects) as given from staged_projects where upsert_id = ${upsert} and part = ${part}) staged`;
}

const COLUMNS = sql`name, parent_id, ingested_event, ai_approved, set_up, last_engaged_at, last_member_login_at`;
/** The values for those columns, from a row `n`. */
const VALUES = sql`n.name, nullif(n.parent_id, n.id), coalesce(n.ingested_event, true), coalesce(n.ai_approved, false),
  coalesce(n.set_up, false), n.last_engaged_at, n.last_member_login_at`;

/**
 * Nobody sees these rows until the end, so they need no lock. Going by id keeps two upserts from deadlocking. A row
 * that somebody else has added meanwhile becomes a change.
 */
function addNew(upsert: string, now: Date): Sql {
  return sql`
    with added as (
      insert into projects (id, last_seen_at, ${COLUMNS})
      select n.id, ${SEEN_AT}, ${VALUES} from ${staged(upsert, "new")}, json_populate_record(null::projects, given) as n order by n.id
      on conflict do nothing returning id
    )
    insert into staged_projects (upsert_id, staged_at, part, projects)
    select ${upsert}, ${now}, 'changed', json_agg(given) from (
      select (array_agg(given) filter (where given is not null))[1] as given
      from (select given ->> 'id' as id, given from ${staged(upsert, "new")} union all select id, null from added) both_sides
      group by id having count(*) = 1
    ) raced having count(*) > 0`;
}

function applyChanges(upsert: string): Sql {
  return sql`
    update projects p set (${COLUMNS}) = (select ${VALUES} from json_populate_record(p, given) as n),
      last_seen_at = greatest(p.last_seen_at, ${SEEN_AT})
    from ${staged(upsert, "changed")} where p.id = given ->> 'id'`;
}

/** Only a row that names a parent can break a family: as the child, or as a parent that has become one. */
function refuseBrokenFamilies(upsert: string, origin: string): Sql {
  return sql`
    select refuse(format('%s %s: the parent_id of "%s" is "%s", which %s', ${origin}::text, given ->> 'place', child.id, child.parent_id,
      case when parent.id is null then 'is not a project' else 'is itself a child; only one level is allowed' end))
    from ${staged(upsert, "children")}
    cross join lateral (
      -- Postgres does not move a condition past a limit, so it must look the project up by id. Given both conditions, and
      -- statistics from before there were children, it would search the index of all children for each row.
      select * from (select id, parent_id from projects where id = given ->> 'id' limit 1) own where parent_id is not null
      union all
      select id, parent_id from projects where parent_id = given ->> 'id'
    ) child
    left join projects parent on parent.id = child.parent_id
    where parent.id is null or parent.parent_id is not null
    -- The child's own row, if it is among these.
    order by child.id = given ->> 'id' desc
    limit 1`;
}

/** Adds the ids that are not projects yet, as approved roots. Gives how many of `ids` are valid as a project's id. */
export async function addApprovedRoots(db: Postgres, ids: string[]): Promise<number> {
  const usable = ids.filter((id) => newProjectId.safeParse(id).success);
  for await (const batch of inBatches(usable, { count: 50_000 }))
    await db.run(
      sql`insert into projects (id, ai_approved) select unnest(${batch}::text[]), true on conflict do nothing`,
    );
  return usable.length;
}
