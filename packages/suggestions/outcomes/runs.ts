import sql, { type Sql } from "sql-template-tag";

interface Outcome {
  status: "completed" | "failed" | "skipped";
  suggestions?: number;
  /** How many of those suggestions were not in the batch before. */
  news?: Sql;
  /** The items of its batch that were not stored, each with its reason. */
  dropped?: object[];
  byAgent?: boolean;
  error?: string;
}

/**
 * Writes one run for each row of the enclosing statement's `ended`, which holds the requests that it just ended.
 *
 * A run is never changed, since its event may be out. So if a scan that has failed ends again, that is another run, with a new
 * id, and with only the cost that the earlier ones lack. That cost is null, and not 0, if nothing more has been reported.
 */
export function recordRuns(outcome: Outcome, now: Date): Sql {
  const { status, suggestions = 0, news = sql`null::int`, dropped = [], byAgent = false, error } = outcome;
  return sql`
    insert into runs (id, scan_id, project_id, requested_at, finished_at, status, skip_reason, activity_window_days,
      activity_event_count, activity_active_days, suggestion_count, runtime_s, tier, triggered_by, error, cost_usd,
      was_unchanged, new_suggestions, dropped, by_agent)
    select case when earlier.runs = 0 then r.id else gen_random_uuid() end, r.id, r.project_id, r.decided_at, ${now}, ${status},
      nullif(r.decision, 'scan'), (t.settings ->> 'activity_window_days')::int, r.events, r.active_days, ${suggestions},
      extract(epoch from least(${now}, r.deadline) - r.claimed_at), r.tier, r.triggered_by, ${error ?? null},
      (select nullif(sum(cost_usd), earlier.cost) - coalesce(earlier.cost, 0) from scan_costs where scan_id = r.id),
      coalesce(r.changes = '[]', false), ${news}, ${JSON.stringify(dropped)}::jsonb, ${byAgent}
    from ended r left join ticks t on t.id = r.tick_id,
      lateral (select count(*) as runs, sum(cost_usd::numeric) as cost from runs
        where project_id = r.project_id and r.id in (id, scan_id)) earlier
    order by r.seq
    returning id`;
}

/** Matches the runs of this scan. */
export function runsOf(scan: string): Sql {
  return sql`${scan} in (id, scan_id)`;
}
