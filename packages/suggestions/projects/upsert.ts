import { randomUUID } from "node:crypto";
import type { Sql } from "sql-template-tag";
import sql from "sql-template-tag";
import * as z from "zod";
import { inBatches } from "../../runtime/batches.ts";
import { InputError, ServiceError } from "../../runtime/errors.ts";
import { projectId, storableText } from "../../runtime/ids.ts";
import type { Postgres } from "../../runtime/postgres.ts";

const time = z.iso.datetime({ offset: true }).refine((text) => {
  const offset = /[+-](\d\d):\d\d$/.exec(text)?.[1] ?? 0;
  return !text.startsWith("0000") && Number(offset) < 16;
}, "is out of range");

/** A key that is absent keeps its stored value. */
export const projectInput = z.strictObject({
  id: projectId,
  name: storableText.max(1000).nullish(),
  parent_id: projectId.nullish(),
  ingested_event: z.boolean().optional(),
  ai_approved: z.boolean().optional(),
  set_up: z.boolean().optional(),
  last_engaged_at: time.nullish(),
  last_member_login_at: time.nullish(),
});
export type ProjectInput = z.infer<typeof projectInput>;

/** A project and where it stands in its input: a line, or an index. */
export interface PlacedProject {
  place: number;
  project: ProjectInput;
}

const REFUSED = "FR001";

/** All or nothing. `origin` stands before a place in an error: "index", or "FILE, line". Gives the number of projects. */
export async function upsertProjects(
  db: Postgres,
  input: Iterable<PlacedProject> | AsyncIterable<PlacedProject>,
  origin: string,
  now: Date,
): Promise<number> {
  const upsert = randomUUID();
  const seen = new Map<string, { place: number; json: string }>();

  async function* distinct(): AsyncGenerator<string> {
    for await (const { place, project } of input) {
      const json = JSON.stringify(project);
      const first = seen.get(project.id);
      if (first && first.json !== json) {
        throw new InputError(
          `${origin} ${place}: id "${project.id}" is also at ${origin} ${first.place}, with other values`,
        );
      }
      if (first) continue;
      seen.set(project.id, { place, json });
      yield JSON.stringify({ ...project, place });
    }
  }

  try {
    // Neon takes 64 MB a request and has no open transactions, so rows are staged and then merged in one.
    for await (const batch of inBatches(distinct(), { bytes: 4_000_000, size: (json) => json.length })) {
      await db.run(sql`insert into staged_projects values (${upsert}, ${now}, ${`[${batch.join()}]`})`);
    }
    await db.inTurn(z.unknown(), merge(upsert), refuseBrokenFamilies(upsert, origin));
    return seen.size;
  } catch (error) {
    throw error instanceof ServiceError && error.code === REFUSED ? new InputError(error.problem) : error;
  } finally {
    // The sweep removes what this cannot.
    await db.run(sql`delete from staged_projects where upsert_id = ${upsert}`).catch(() => {});
  }
}

function merge(upsert: string): Sql {
  return sql`
    insert into projects as p
      (id, name, parent_id, ingested_event, ai_approved, set_up, last_engaged_at, last_member_login_at)
    select n.id, n.name, nullif(n.parent_id, n.id), coalesce(n.ingested_event, true), coalesce(n.ai_approved, false),
      coalesce(n.set_up, false), n.last_engaged_at, n.last_member_login_at
    from staged_projects s
    cross join json_array_elements(s.projects) as given
    cross join json_populate_record((select stored from projects stored where stored.id = given ->> 'id'), given) as n
    where s.upsert_id = ${upsert}
    on conflict (id) do update set
      name = excluded.name, parent_id = excluded.parent_id, ingested_event = excluded.ingested_event,
      ai_approved = excluded.ai_approved, set_up = excluded.set_up, last_engaged_at = excluded.last_engaged_at,
      last_member_login_at = excluded.last_member_login_at
    where (p.name, p.parent_id, p.ingested_event, p.ai_approved, p.set_up, p.last_engaged_at, p.last_member_login_at)
      is distinct from (excluded.name, excluded.parent_id, excluded.ingested_event, excluded.ai_approved,
        excluded.set_up, excluded.last_engaged_at, excluded.last_member_login_at)`;
}

/** Only a row that names a parent can break a family: as the child, or as a parent that has become one. */
function refuseBrokenFamilies(upsert: string, origin: string): Sql {
  return sql`
    select refuse(format('%s %s: the parent_id of "%s" is "%s", which %s', ${origin}::text, given ->> 'place', child.id, child.parent_id,
      case when parent.id is null then 'is not a project' else 'is itself a child; only one level is allowed' end))
    from staged_projects s
    cross join json_array_elements(s.projects) as given
    cross join lateral (
      select id, parent_id from projects where id = given ->> 'id' and parent_id is not null
      union all
      select id, parent_id from projects where parent_id = given ->> 'id'
    ) child
    left join projects parent on parent.id = child.parent_id
    where s.upsert_id = ${upsert} and given ->> 'parent_id' is not null
      and (parent.id is null or parent.parent_id is not null)
    -- The child's own row, if it is among these.
    order by child.id = given ->> 'id' desc
    limit 1`;
}

/** Adds the ids that are not projects yet, as approved roots. */
export function addApprovedRoots(db: Postgres, ids: string[]): Promise<void> {
  return db.run(sql`insert into projects (id, ai_approved) select unnest(${ids}::text[]), true on conflict do nothing`);
}
