// Whether the ticks keep up with the fleet.

import sql from "sql-template-tag";
import * as z from "zod";
import type { Advice } from "../../presentation/advice.ts";
import { counted, duration } from "../../presentation/words.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY, HOUR, MINUTE } from "../../runtime/time.ts";
import { TICK_MINUTES } from "../../runtime/topology.ts";
import { USUAL_COST } from "../budget.ts";
import { dueAt, isEligible, isUnseen, OPEN_STATES, roots } from "../projects/eligibility.ts";
import { SCAN_SETTINGS, type ScanSettings } from "../settings.ts";

const TICKS_A_DAY = DAY / (TICK_MINUTES * MINUTE);
/** For stale projects, which come round sooner, and for growth. */
const HEADROOM = 1.1;

const backlog = z.object({
  eligible: z.number(),
  /** Due and waiting, with those never requested. */
  overdue: z.number(),
  never_requested: z.number(),
  longest_overdue_hours: z.number(),
  /** Of those that have been decided, the share whose last check skipped them, as quiet or as unchanged. */
  quiet_share: z.number(),
  usual_cost_usd: z.number().nullable(),
});
type Backlog = z.infer<typeof backlog>;

export async function readBacklog(db: Postgres, settings: ScanSettings, now: Date): Promise<Backlog> {
  const [row] = await db.rows(
    z.unknown(),
    sql`
      select count(*)::int as eligible,
        count(*) filter (where free and coalesce(due_at <= ${now}, true))::int as overdue,
        count(*) filter (where free and due_at is null)::int as never_requested,
        greatest(extract(epoch from ${now}::timestamptz - min(due_at) filter (where free and check_failures = 0)) / 3600, 0)::float8
          as longest_overdue_hours,
        coalesce(avg((status = 'low_activity' or is_unchanged)::int), 0)::float8 as quiet_share, ${USUAL_COST}::float8 as usual_cost_usd
      from (
        select p.status, p.check_failures, coalesce(p.confirmed_at >= p.last_requested_at, false) as is_unchanged, ${dueAt(settings)} as due_at,
          p.id not in (select project_id from requests where state in ${OPEN_STATES} and project_id is not null) as free
        from ${roots(settings, now)} p where ${isEligible(settings)} and not ${isUnseen(settings, now)}
      ) p`,
  );
  return backlog.parse(row);
}

export function describeBacklog({ overdue, never_requested, longest_overdue_hours, eligible }: Backlog): string {
  const details = [
    never_requested && `${never_requested.toLocaleString("en-US")} never checked`,
    longest_overdue_hours && `the longest by ${duration(longest_overdue_hours * HOUR)}`,
  ].filter(Boolean);
  return `${overdue.toLocaleString("en-US")} of ${counted(eligible, "eligible project")} overdue${details.length ? ` (${details.join("; ")})` : ""}`;
}

/** One check of every project, and the scans that follow. */
export interface Round {
  checks: number;
  scans: number;
  /** The price of a scan, or 0 if it is not known. */
  usd: number;
}

/** The fewest days that each limit allows a round to take. */
export function daysFor(
  { checks, scans, usd }: Round,
  settings: ScanSettings,
): Record<"max_children_per_tick" | "daily_budget_usd", number> {
  const { max_children_per_tick: cap, overselect_factor: factor, daily_budget_usd: budget } = settings;
  return {
    max_children_per_tick: Math.max(scans / cap, checks / (cap * factor)) / TICKS_A_DAY,
    daily_budget_usd: budget ? (scans * usd) / budget : 0,
  };
}

export interface Shortfall {
  /** How long the present settings take to reach every project once. */
  round_days: number;
  /** The settings to raise, and to what. */
  raise: Record<string, number>;
}

/** Undefined if the settings reach every project within `refresh_days`, or if the cap of 0 has stopped ticks on purpose. */
export function shortfallOf(
  { eligible, quiet_share, usual_cost_usd }: Backlog,
  settings: ScanSettings,
): Shortfall | undefined {
  const { max_children_per_tick: cap, overselect_factor: factor, daily_budget_usd: budget, refresh_days } = settings;
  const quiet = eligible * quiet_share;
  const active = eligible - quiet;
  const usd = usual_cost_usd ?? 0;
  const days = daysFor({ checks: eligible, scans: active, usd }, settings);
  const round_days = Math.max(days.max_children_per_tick, days.daily_budget_usd);
  if (!cap || round_days <= refresh_days) return undefined;

  const needed = { ...settings };
  if (days.max_children_per_tick > refresh_days) {
    const [maxCap, maxFactor] = [SCAN_SETTINGS.max_children_per_tick.max, SCAN_SETTINGS.overselect_factor.max];
    // One round needs cap × days to be at least this. An active project takes a whole slot of a tick. A quiet one takes
    // 1 / overselect of a slot at worst, which is when all of a tick's candidates are quiet.
    const slotDays = (overselect: number): number => (HEADROOM * (active + quiet / overselect)) / TICKS_A_DAY;
    const enough = Math.min(Math.max(Math.ceil(eligible / active), factor), maxFactor);
    needed.overselect_factor = slotDays(enough) > maxCap * refresh_days ? maxFactor : enough;
    const slots = slotDays(needed.overselect_factor);
    needed.refresh_days = Math.min(Math.max(Math.ceil(slots / maxCap), refresh_days), SCAN_SETTINGS.refresh_days.max);
    needed.max_children_per_tick = Math.min(Math.ceil(slots / needed.refresh_days), maxCap);
  }
  if (budget) needed.daily_budget_usd = Math.ceil((HEADROOM * active * usd) / needed.refresh_days);
  const keys = ["max_children_per_tick", "overselect_factor", "refresh_days", "daily_budget_usd"] as const;
  return {
    round_days,
    raise: Object.fromEntries(keys.flatMap((key) => (needed[key] > settings[key] ? [[key, needed[key]]] : []))),
  };
}

function adviseOnShortfall({ round_days, raise }: Shortfall, settings: ScanSettings): Advice {
  const problem = `Checking every project takes ${duration(round_days * DAY)} at the present limits, but each is due every ${counted(settings.refresh_days, "day")} (refresh_days).`;
  return Object.keys(raise).length
    ? { kind: "fix", text: problem, set: raise }
    : { kind: "fix", text: `${problem} No setting is large enough: lower eligibility_tier.` };
}

export interface JudgedBacklog {
  backlog: Backlog;
  /** Both are absent if the ticks keep up. */
  shortfall?: Shortfall;
  advice?: Advice;
}

export async function judgeBacklog(db: Postgres, settings: ScanSettings, now: Date): Promise<JudgedBacklog> {
  const backlog = await readBacklog(db, settings, now);
  const shortfall = shortfallOf(backlog, settings);
  return { backlog, shortfall, advice: shortfall && adviseOnShortfall(shortfall, settings) };
}
