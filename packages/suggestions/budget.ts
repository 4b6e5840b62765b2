// What scans have cost, and the day's budget for them.

import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import { dollars } from "../presentation/words.ts";
import type { Host } from "../runtime/host.ts";
import type { Postgres } from "../runtime/postgres.ts";
import { DAY, floorTo, plus } from "../runtime/time.ts";
import type { ScanSettings } from "./settings.ts";

/** A scan that has not reported by now is taken to have cost nothing. */
const REPORTS_WITHIN = DAY;

/**
 * A statement that notes that the agent has answered for a scan, with this cost if it gave one. Each call to the agent
 * may cost money, and the first report for a call stands.
 */
export function recordAnswer(scan: string, cost: number | undefined, now: Date): Sql {
  return sql`
    with answered as (update requests set owes_cost = false where id = ${scan} returning tries)
    insert into scan_costs (scan_id, try, reported_at, cost_usd)
    select ${scan}, coalesce((select tries from answered), 1), ${now}, cost from (select ${cost ?? null}::numeric) given(cost)
    where cost is not null on conflict do nothing`;
}

/** Adds the costs that were stored since the last call to the metric. An answer that is repeated has only one row, and so counts once. */
export async function countCosts(host: Host, db: Postgres): Promise<void> {
  const costs = await db.rows(
    z.object({ usd: z.number() }),
    sql`update scan_costs set is_counted = true where not is_counted returning cost_usd::float8 as usd`,
  );
  host.count(
    "ScanCostDollars",
    costs.reduce((sum, { usd }) => sum + usd, 0),
  );
}

/** Null if no scan of that UTC day reported a cost. */
function spentOn(time: Date): Sql {
  const day = floorTo(time, DAY);
  return sql`(select sum(cost_usd) from scan_costs where reported_at >= ${day} and reported_at < ${plus(day, DAY)})`;
}

/**
 * The mean of the last 100 costs; null until there is one. The dearest 5%, and at least one, count only if they are at
 * most ten times the next dearest, so that one outlier does not set the estimate.
 */
export const USUAL_COST = sql`(
  with latest as (select cost_usd from scan_costs order by reported_at desc limit 100),
  next_dearest as (select cost_usd from latest order by 1 desc offset (select greatest(count(*) / 20, 1) from latest) limit 1)
  select avg(cost_usd) from latest where coalesce(cost_usd <= 10 * (select nullif(cost_usd, 0) from next_dearest), true))`;

export async function readUsualCost(db: Postgres): Promise<number | null> {
  const [row] = await db.rows(z.object({ usd: z.number().nullable() }), sql`select ${USUAL_COST}::float8 as usd`);
  return row?.usd ?? null;
}

export function isBudgetSpent({ daily_budget_usd: budget }: ScanSettings, now: Date, expected = sql`0`): Sql {
  return budget ? sql`coalesce(${spentOn(now)}, 0) + ${expected} >= ${budget}` : sql`false`;
}

/**
 * Counts each scan that may yet report at the usual cost, and `more` scans besides. One that has expired, or whose project
 * was deleted, is still being paid for.
 */
export function isBudgetTaken(settings: ScanSettings, now: Date, more = sql`0`): Sql {
  const owing = sql`(select count(*) from requests where owes_cost and claimed_at > ${plus(now, -REPORTS_WITHIN)})`;
  return isBudgetSpent(settings, now, sql`(${owing} + ${more}) * coalesce(${USUAL_COST}, 0)`);
}

/**
 * Until the agent has completed a scan, we cannot tell what those under way will cost. So with a budget, one runs at a time.
 * An answer that is not a batch shows nothing, since a scan that fails early costs less than one that works.
 */
export function awaitsFirstCost({ daily_budget_usd: budget }: ScanSettings): Sql {
  if (!budget) return sql`false`;
  return sql`(not exists (select from runs where by_agent) and exists (select from requests where state = 'scanning'))`;
}

/** Of the last 20 scans that the agent has completed, how many came with no cost. */
export async function countUnpriced(db: Postgres): Promise<{ scans: number; unpriced: number }> {
  const latest = await db.rows(
    z.object({ is_priced: z.boolean() }),
    sql`select exists (select from scan_costs c where c.scan_id = runs.scan_id) as is_priced
      from runs where by_agent order by seq desc limit 20`,
  );
  return { scans: latest.length, unpriced: latest.filter(({ is_priced }) => !is_priced).length };
}

const spending = z.object({
  today_usd: z.number().nullable(),
  yesterday_usd: z.number().nullable(),
  at_budget: z.boolean(),
});
export type Spending = z.infer<typeof spending>;

export async function readSpending(db: Postgres, settings: ScanSettings, now: Date): Promise<Spending> {
  const [row] = await db.rows(
    z.unknown(),
    sql`select ${spentOn(now)}::float8 as today_usd, ${spentOn(plus(now, -DAY))}::float8 as yesterday_usd,
      ${isBudgetSpent(settings, now)} as at_budget`,
  );
  return spending.parse(row);
}

export function describeBudgetSpent({ daily_budget_usd: budget }: ScanSettings): string {
  return `Today's scans have used up the budget of ${dollars(budget)} a day (daily_budget_usd), so none starts until 00:00 UTC.`;
}

export function describeBudgetTaken({ daily_budget_usd: budget }: ScanSettings): string {
  return `The scans that are under way are expected to use the rest of today's budget of ${dollars(budget)} (daily_budget_usd).`;
}
