// Who may be scanned and when, as SQL over a row `p` of projects. The planner, the checker, the scanner and
// `explain` all use these fragments, so they cannot disagree.

import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY, plus } from "../../runtime/time.ts";
import { isBudgetSpent } from "../budget.ts";
import type { ScanSettings } from "../settings.ts";
import { viewsSince } from "./views.ts";

/** Whether the root `p`, or one of its children, is among `ids`. */
export function listed(ids: string[]): Sql {
  return ids.length
    ? sql`p.id in (select coalesce(parent_id, id) from projects where id = any(${ids}::text[]))`
    : sql`false`;
}

export const gate = z.enum(["switched_off", "deleted", "not_a_root", "not_approved", "blocklisted", "over_budget"]);

/** The first reason why `p` may not be scanned at all, even by a manual refresh, or null. */
export function closedGate(settings: ScanSettings, now: Date): Sql {
  return sql`case
    when not ${settings.enabled}::boolean then 'switched_off'
    when p.id is null then 'deleted'
    when p.parent_id is not null then 'not_a_root'
    when not p.ai_approved then 'not_approved'
    when ${listed(settings.team_blocklist)} then 'blocklisted'
    when ${isBudgetSpent(settings, now)} then 'over_budget' end`;
}

/** When `p` is next due; null if it was never requested. Days are 24 hours, whatever the server's time zone. */
export function dueAt(settings: ScanSettings): Sql {
  const { refresh_days: refresh, failure_breaker_threshold: threshold } = settings;
  return sql`case
    when p.last_requested_at is null then null
    when p.scan_failures >= ${threshold} and p.status <> 'low_activity' then greatest(
      p.last_requested_at + make_interval(hours => ${24 * refresh}::int << least(p.scan_failures - ${threshold} + 1, 4)),
      p.last_attempt_at + make_interval(hours => ${settings.failure_cooldown_hours}))
    when p.status in ('stale', 'failed')
      then p.last_requested_at + make_interval(hours => ${24 * Math.min(settings.stale_refresh_days, refresh)})
    else p.last_requested_at + make_interval(hours => ${24 * refresh}) end`;
}

/** The states in which a request holds its project. The index `requests_one_open` has the same list. */
export const OPEN_STATES = sql`('checking', 'queued', 'scanning')`;

export const hasOpenRequest = sql`exists (
  select from requests other where other.project_id = p.id and other.state in ${OPEN_STATES})`;

export function isDueAndFree(settings: ScanSettings, now: Date): Sql {
  return sql`coalesce(${dueAt(settings)} <= ${now}, true) and coalesce(p.held_until <= ${now}, true) and not ${hasOpenRequest}`;
}

/** Every root, with what its children add: `ingested`, `engaged_at`, `seen_at` and `tier`. */
export function roots(settings: ScanSettings, now: Date): Sql {
  const since = plus(now, -settings.engagement_window_days * DAY);
  return sql`(
    select p.*,
      p.ingested_event or coalesce(children.ingested_event, false) as ingested,
      greatest(p.last_engaged_at, children.last_engaged_at) as engaged_at,
      greatest(p.last_seen_at, children.last_seen_at) as seen_at,
      case
        when ${listed(settings.team_allowlist)} then 0
        when (p.set_up or children.set_up) and greatest(p.last_engaged_at, children.last_engaged_at) >= ${since} then 1
        when p.set_up or children.set_up then 2
        when p.last_member_login_at >= ${since} then 3
        else 4 end as tier
    from projects p
    left join (
      select parent_id, bool_or(ingested_event) as ingested_event, bool_or(set_up) as set_up,
        max(last_engaged_at) as last_engaged_at, max(last_seen_at) as last_seen_at
      from projects where parent_id is not null group by parent_id
    ) children on children.parent_id = p.id
    where p.parent_id is null)`;
}

/** Whether ticks consider the row `p` of `roots`, once scans are on. */
export function isEligible(settings: ScanSettings): Sql {
  return sql`p.ai_approved and not ${listed(settings.team_blocklist)} and (p.ingested or p.tier = 0) and p.tier <= ${settings.eligibility_tier}`;
}

/**
 * Whether nobody has opened the suggestions of the row `p` of `roots` for this many days. It is false for an allowlisted
 * project, and for all projects while the application reports no views.
 */
export function lacksViews(days: number, now: Date): Sql {
  return sql`(p.tier > 0 and ${viewsSince(now)} is not null and coalesce(p.seen_at <= ${plus(now, -days * DAY)}, true))`;
}

/**
 * Whether `unseen_after_days` holds back the row `p` of `roots`. Nobody can have seen a project's suggestions before it had
 * any, and no view can have been reported before the stage's first.
 */
export function isUnseen({ unseen_after_days: days }: ScanSettings, now: Date): Sql {
  if (!days) return sql`false`;
  return sql`(${lacksViews(days, now)} and p.generated_at is not null and p.status <> 'stale' and p.scan_failures = 0
    and greatest(coalesce(p.first_batch_at, p.generated_at), ${viewsSince(now)}) <= ${plus(now, -days * DAY)})`;
}

/** After this many failed checks in a row, a project goes to the back of its tier. Otherwise such projects could take every slot. */
const CHECKS_IN_PLACE = 3;

/** A tick's candidates: `id`, `tier` and `position`, from 1. Postgres keeps only the top few as it scans. */
export function candidates(settings: ScanSettings, now: Date): Sql {
  const order = sql`tier, waiting_since nulls first, engaged_at desc nulls last, id`;
  return sql`(
    select id, tier, row_number() over (order by ${order})::int as position from (
      select p.id, p.tier, p.engaged_at,
        case when p.check_failures >= ${CHECKS_IN_PLACE} then p.held_until else ${dueAt(settings)} end as waiting_since
      from ${roots(settings, now)} p
      where ${settings.enabled}::boolean and not ${isBudgetSpent(settings, now)}
        and ${isEligible(settings)} and not ${isUnseen(settings, now)} and ${isDueAndFree(settings, now)}
      order by ${order}
      limit ${settings.max_children_per_tick * settings.overselect_factor}
    ) picked)`;
}

export async function countRoots(
  db: Postgres,
  settings: ScanSettings,
  now: Date,
): Promise<{ all: number; eligible: number }> {
  const [counts = { all: 0, eligible: 0 }] = await db.rows(
    z.object({ all: z.number(), eligible: z.number() }),
    sql`select count(*)::int as all, count(*) filter (where ${isEligible(settings)})::int as eligible
      from ${roots(settings, now)} p`,
  );
  return counts;
}
