// How ticks treat each project as it is today, for the report's chart.

import sql from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";
import { type Activity, isAudited, isQuiet, ruleInForce } from "../checking/thresholds.ts";
import { isEligible, isUnseen, roots } from "../projects/eligibility.ts";
import type { EventsTable } from "../projects/events-table.ts";
import { familyIds } from "../projects/projects.ts";
import type { ScanSettings } from "../settings.ts";
import { measureActivity } from "./past-activity.ts";

export type Treatment = "active" | "quiet" | "allowlisted" | "audited" | "not_planned";

export interface TreatedProject extends Activity {
  id: string;
  name: string | null;
  treatment: Treatment;
}

const root = z.object({
  id: z.string(),
  name: z.string().nullable(),
  family: z.array(z.string()),
  is_planned: z.boolean(),
  allowlisted: z.boolean(),
});

function treatmentOf(project: z.infer<typeof root> & Activity, settings: ScanSettings): Treatment {
  if (!project.is_planned) return "not_planned";
  if (project.allowlisted) return "allowlisted";
  if (!isQuiet(project, ruleInForce(settings))) return "active";
  return isAudited(project.id, settings) ? "audited" : "quiet";
}

/** The approved roots, or an even sample of `limit` of them. */
export async function sampleTreatments(
  db: Postgres,
  table: EventsTable,
  settings: ScanSettings,
  { now, limit }: { now: Date; limit: number },
): Promise<TreatedProject[]> {
  const sample = await db.rows(
    root,
    sql`select p.id, p.name, ${familyIds} as family, p.tier = 0 as allowlisted,
        ${isEligible(settings)} and not ${isUnseen(settings, now)} as is_planned
      from (select * from ${roots(settings, now)} p where ai_approved order by md5(id) limit ${limit}) p`,
  );
  const measured = await measureActivity(
    table,
    sample.map((one) => ({ ...one, at: now })),
    settings.activity_window_days,
  );
  return measured.map((project) => ({ ...project, treatment: treatmentOf(project, settings) }));
}
