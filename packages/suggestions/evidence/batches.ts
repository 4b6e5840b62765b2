// What became of the batches that were paid for: whether anyone saw them, and what the audits of unchanged projects found.

import sql from "sql-template-tag";
import * as z from "zod";
import { counted, dollars, wholePercent } from "../../presentation/words.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { isBatchSeen } from "../projects/views.ts";

const batchUse = z.object({
  /** These three are of the batches since views were first reported. `accepted` had an item accepted. */
  batches: z.number(),
  seen: z.number(),
  accepted: z.number(),
  /** Scans of unchanged projects that would have been skipped, and those that suggested something new. */
  audits: z.number(),
  audits_with_news: z.number(),
});
export type BatchUse = z.infer<typeof batchUse>;

export async function readBatchUse(db: Postgres, since: Date): Promise<BatchUse> {
  const [row] = await db.rows(
    z.unknown(),
    sql`
      select count(*) filter (where is_watched)::int as batches,
        count(*) filter (where is_watched and is_seen)::int as seen,
        count(*) filter (where is_watched and is_accepted)::int as accepted,
        count(*) filter (where is_audit)::int as audits,
        count(*) filter (where is_audit and new_suggestions > 0)::int as audits_with_news
      from (
        select r.finished_at >= (select first_at from views) as is_watched, r.new_suggestions,
          r.triggered_by = 'audit' and r.was_unchanged as is_audit,
          case when p.batch_id = r.id then ${isBatchSeen} else r.was_seen end as is_seen,
          exists (select from suggestions s where s.project_id = p.id and s.accepted_from = r.id) as is_accepted
        from runs r join projects p on p.id = r.project_id where r.status = 'completed' and r.finished_at >= ${since}
      ) each_batch`,
  );
  return batchUse.parse(row);
}

/** `price` is what a scan costs, if that is known. */
export function describeBatchUse(
  { batches, seen, accepted, audits, audits_with_news }: BatchUse,
  price?: number,
): string[] {
  const each = (count: number): string =>
    price === undefined ? counted(Math.round((10 * batches) / count) / 10, "scan") : dollars((batches * price) / count);
  return [
    batches > 0 &&
      `Since the application began to report it, someone has opened ${wholePercent(seen / batches)} of the ${counted(batches, "scan result")}.`,
    seen > 0 &&
      `Each one that was opened cost ${each(seen)}${accepted ? `, and each one with an accepted suggestion ${each(accepted)}` : "; none has had a suggestion accepted"}.`,
    audits > 0 &&
      `${counted(audits, "unchanged project")} ${audits === 1 ? "was" : "were"} scanned anyway, as audits, and ${audits_with_news.toLocaleString("en-US")} (${wholePercent(audits_with_news / audits)}) got a suggestion that was new.`,
  ].filter((text) => text !== false);
}
