// The scans that a backtest learns from.
import sql from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";
import { familyIds } from "../projects/projects.ts";

/** A project's latest scheduled scan. */
export interface PastScan {
  family: string[];
  at: Date;
  items: number;
  scouts: number;
  /** How many projects it stands for: more than one for an audit. */
  weight: number;
}

export interface History {
  scans: PastScan[];
  audits: number;
  /** Projects that were skipped as quiet, and that no scan or audit speaks for. */
  unseen: number;
}

const projectHistory = z.object({
  id: z.string(),
  family: z.array(z.string()),
  /** What the project's last check decided. */
  latest: z.enum(["skipped", "audit", "schedule"]),
  at: z.date().nullable(),
  items: z.number().nullable(),
  scouts: z.number(),
});
const PAGE = 50_000;

/**
 * From Forerunner's own runs. A manual refresh follows no check and a failure says nothing, so both are left out. So
 * is a skip for being unchanged, and its audit counts as any scan: only the quiet are in question here.
 */
export async function ownHistory(db: Postgres): Promise<History> {
  const projects: z.infer<typeof projectHistory>[] = [];
  const scheduled = sql`runs r where r.project_id = p.id and r.triggered_by <> 'manual' and r.skip_reason is distinct from 'unchanged'`;
  for (let more = true; more; ) {
    const page = await db.rows(
      projectHistory,
      sql`
        select p.id, ${familyIds} as family, scan.requested_at as at, scan.suggestion_count as items,
          case when last.status = 'skipped' then 'skipped' when last.was_unchanged then 'schedule' else last.triggered_by end as latest,
          (select count(*)::int from suggestions s where s.project_id = p.id and s.accepted_from = scan.id) as scouts
        from projects p
        cross join lateral (select * from ${scheduled} and r.status <> 'failed' order by seq desc limit 1) last
        left join lateral (select * from ${scheduled} and r.status = 'completed' order by seq desc limit 1) scan on true
        where p.id > ${projects.at(-1)?.id ?? ""} order by p.id limit ${PAGE}`,
    );
    for (const project of page) projects.push(project);
    more = page.length === PAGE;
  }

  const count = (latest: string): number => projects.filter((project) => project.latest === latest).length;
  const audits = count("audit");
  // Audits are a fair sample of the quiet projects, and stand for all of them. Only without any does a skipped
  // project's older scan count, or it would be counted twice.
  const auditWeight = (audits + count("skipped")) / audits;
  const scans = projects.flatMap(({ family, latest, at, items, scouts }) =>
    at && !(audits && latest === "skipped")
      ? { family, at, items: items ?? 0, scouts, weight: latest === "audit" ? auditWeight : 1 }
      : [],
  );
  return { scans, audits, unseen: audits ? 0 : projects.length - scans.length };
}

export interface ScanRecord {
  project_id: string;
  scanned_at: Date;
  items: number;
  scouts_created: number;
}

/** From scans made elsewhere. The projects table says which ids are children; an id that it lacks is a root. */
export async function importedHistory(db: Postgres, records: AsyncIterable<ScanRecord>): Promise<History> {
  const children = await db.rows(
    z.object({ id: z.string(), parent_id: z.string() }),
    sql`select id, parent_id from projects where parent_id is not null`,
  );
  const parents = new Map(children.map(({ id, parent_id }) => [id, parent_id]));
  const families = Map.groupBy(children, (child) => child.parent_id);
  const latest = new Map<string, PastScan>();
  for await (const { project_id, scanned_at: at, items, scouts_created: scouts } of records) {
    const root = parents.get(project_id) ?? project_id;
    if ((latest.get(root)?.at ?? at) > at) continue;
    latest.set(root, {
      family: [root, ...(families.get(root) ?? []).map(({ id }) => id)],
      at,
      items,
      scouts,
      weight: 1,
    });
  }
  return { scans: [...latest.values()], audits: 0, unseen: 0 };
}
