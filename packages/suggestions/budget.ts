// What scans have cost, and the day's budget for them.

import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../runtime/postgres.ts";
import { DAY, floorTo, plus } from "../runtime/time.ts";
import type { ScanSettings } from "./settings.ts";

/** A scan's first report stands. */
export function recordCost(db: Postgres, scan: string, cost: number, now: Date): Promise<void> {
  return db.run(sql`insert into scan_costs values (${scan}, ${now}, ${cost}) on conflict do nothing`);
}

/** Null if no scan of that UTC day reported a cost. */
function spentOn(time: Date): Sql {
  const day = floorTo(time, DAY);
  return sql`(select sum(cost_usd) from scan_costs where reported_at >= ${day} and reported_at < ${plus(day, DAY)})`;
}

/** Null until a scan has reported a cost. */
export const USUAL_COST = sql`(select avg(cost_usd) from (select cost_usd from scan_costs order by reported_at desc limit 100) latest)`;

export function isBudgetSpent({ daily_budget_usd: budget }: ScanSettings, now: Date, expected = sql`0`): Sql {
  return budget ? sql`coalesce(${spentOn(now)}, 0) + ${expected} >= ${budget}` : sql`false`;
}

/** An agent that answers later can have a whole tick's scans under way before the first reports its cost. */
export function isBudgetTaken(settings: ScanSettings, now: Date): Sql {
  const underWay = sql`(select count(*) from requests where state = 'scanning' and deadline > ${now})`;
  return isBudgetSpent(settings, now, sql`${underWay} * coalesce(${USUAL_COST}, 0)`);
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

export const AT_BUDGET = "Today's scans have cost `daily_budget_usd`, so none starts until 00:00 UTC.";
