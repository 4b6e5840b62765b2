// What became of a pass's warms. The totals are counted from `warms` until the pass is closed, and stored from then on.

import sql, { join, raw, type Sql } from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";
import { plus } from "../../runtime/time.ts";
import { counted } from "../../runtime/words.ts";
import { WARM_TIMEOUT } from "../application/warm.ts";

export const OUTCOMES = [
  "warmed",
  "already_fresh",
  "failed",
  "backed_off",
  "project_gone",
  "over_budget",
  "withheld",
] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** By then, the last requests of a pass that has ended have their outcomes. */
const CLOSE_AFTER = 3 * WARM_TIMEOUT;

const COLUMNS = raw(OUTCOMES.join(", "));

/** A column for each outcome, counted over the warms of the row `pass`. */
const COUNTED = sql`
  select ${join(OUTCOMES.map((outcome) => sql`count(*) filter (where outcome = ${outcome})::int as ${raw(outcome)}`))}
  from (
    select coalesce(outcome, case when pass.limit_reached then 'over_budget' end) as outcome
    from warms where pass_id = pass.id and not pass.closed
  ) each_warm`;

function withoutOutcome(totals: string): Sql {
  return raw(`greatest(pass.shapes - ${OUTCOMES.map((outcome) => `${totals}.${outcome}`).join(" - ")}, 0)`);
}

/** Freezes the totals of passes that have ended, and gives those passes. */
export async function closePasses(db: Postgres, now: Date): Promise<Pass[]> {
  const closed = await db.rows(
    z.object({ id: z.string() }),
    sql`
      update warm_passes pass set closed = true, (${COLUMNS}) = (${COUNTED})
      where not closed and ends_at <= ${plus(now, -CLOSE_AFTER)} returning id`,
  );
  return (await Array.fromAsync(closed, ({ id }) => readPasses(db, now, { id, limit: 1 }))).flat();
}

const pass = z.object({
  id: z.string(),
  started_at: z.date(),
  /** The warms that were due. Null until the pass is planned. */
  shapes: z.number().nullable(),
  warmed: z.number(),
  already_fresh: z.number(),
  failed: z.number(),
  backed_off: z.number(),
  project_gone: z.number(),
  over_budget: z.number(),
  withheld: z.number(),
  dropped: z.number(),
  pending: z.number(),
  /** HTTP requests, and how many of them got a 429 or a 503. A warm may take several. */
  requests: z.number(),
  throttled: z.number(),
  spent_ms: z.number(),
  /** The last failure. */
  problem: z.string().nullable(),
  stopped: z.string().nullable(),
});
export type Pass = z.infer<typeof pass>;

/**
 * Passes, latest first: one by its `id`, or with `hasSent` only those that sent a request. A warm with no outcome is
 * pending until its pass ends, and dropped from then on.
 */
export function readPasses(
  db: Postgres,
  now: Date,
  which: { id?: string; hasSent?: true; limit: number },
): Promise<Pass[]> {
  return db.rows(
    pass,
    sql`
      select id, started_at, shapes, requests, throttled, spent_ms, problem, stopped, totals.*,
        case when has_ended then rest else 0 end as dropped, case when has_ended then 0 else rest end as pending
      from (
        select *, closed or ends_at <= ${now} as has_ended from warm_passes
        where ${which.id ? sql`id = ${which.id}` : sql`true`} and ${which.hasSent ? sql`requests > 0` : sql`true`}
        order by seq desc limit ${which.limit}
      ) pass,
      lateral (select ${COLUMNS} where pass.closed union all select * from (${COUNTED}) counted where not pass.closed) totals,
      ${withoutOutcome("totals")} as rest
      order by seq desc`,
  );
}

const HINTS: Record<string, string> = {
  "HTTP 401": "WARM_TOKEN is probably wrong",
  "HTTP 403": "WARM_TOKEN is probably wrong, or it or the profile's warm.jwt.claims lack a permission",
  "HTTP 404": "WARM_URL is probably wrong",
  "HTTP 405": "the profile's warm.method is probably wrong",
};

/** Why a pass did no good, or undefined if it did some, or had no failure. */
export function whyAllFailed({ warmed, already_fresh, problem }: Pass): string | undefined {
  if (warmed || already_fresh || !problem) return undefined;
  return `No warm succeeded; the last failure was "${problem}"${HINTS[problem] ? `, so ${HINTS[problem]}` : ""}.`;
}

/** For someone who has waited for a pass: why it did not do what they asked, or undefined if it did. */
export function troubleOf(pass: Pass): string | undefined {
  const { stopped, dropped, pending } = pass;
  if (stopped)
    return `The pass was stopped: ${stopped}.${dropped ? ` That left ${counted(dropped, "warm")} unsent.` : ""}`;
  if (pending) return `${counted(pending, "warm")} found no sender. \`forerunner doctor\` checks the warm queue.`;
  return (
    whyAllFailed(pass) ?? (dropped ? `The pass's time ran out, with ${counted(dropped, "warm")} unsent.` : undefined)
  );
}
