import pMap from "p-map";
import sql from "sql-template-tag";
import * as z from "zod";
import { messageOf } from "../../runtime/errors.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { DEFAULT_CONCURRENCY } from "../../runtime/topology.ts";
import { counts } from "../checking/changes.ts";
import { freesSlot, LAST_COUNTS } from "../checking/checks.ts";
import { judgeCandidate } from "../checking/judge-candidate.ts";
import { candidates } from "../projects/eligibility.ts";
import type { EventsTable } from "../projects/events-table.ts";
import { familyIds } from "../projects/projects.ts";
import type { ScanSettings } from "../settings.ts";
import type { Decision } from "./decisions.ts";

/** Walks the candidates as the checkers would, reading each one's activity and writing nothing. */
export async function previewTick(
  db: Postgres,
  table: EventsTable,
  settings: ScanSettings,
  now: Date,
): Promise<Decision[]> {
  const waiting = await db.rows(
    z.object({
      id: z.string(),
      name: z.string().nullable(),
      family: z.array(z.string()),
      allowlisted: z.boolean(),
      last_counts: counts.nullable(),
    }),
    sql`select p.id, p.name, ${familyIds} as family, c.tier = 0 as allowlisted, ${LAST_COUNTS} as last_counts
      from ${candidates(settings, now)} c join projects p on p.id = c.id order by c.position`,
  );
  const decisions: Decision[] = [];
  for (let slots = settings.max_children_per_tick; slots > 0 && waiting.length; ) {
    const round = await pMap(
      waiting.splice(0, slots),
      async (candidate): Promise<Decision> => {
        const { decision, reason, events, active_days } = await judgeCandidate(table, candidate, settings, now).catch(
          (error) => ({
            decision: "check_failed" as const,
            reason: messageOf(error),
            events: null,
            active_days: null,
          }),
        );
        return { id: candidate.id, name: candidate.name, decision, reason, events, active_days };
      },
      { concurrency: DEFAULT_CONCURRENCY },
    );
    decisions.push(...round);
    slots = round.filter(freesSlot).length;
  }
  return decisions;
}
