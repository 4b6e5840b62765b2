import sql, { type Sql } from "sql-template-tag";

interface Outcome {
  status: "completed" | "failed" | "skipped";
  suggestions?: number;
  /** How many of those suggestions were not in the batch before. */
  news?: Sql;
  error?: string;
}

/** Writes one run for each row of the enclosing statement's `ended`, which holds the requests that it just ended. */
export function recordRuns({ status, suggestions = 0, news = sql`null::int`, error }: Outcome, now: Date): Sql {
  return sql`
    insert into runs (id, project_id, requested_at, finished_at, status, skip_reason, activity_window_days,
      activity_event_count, activity_active_days, suggestion_count, runtime_s, tier, triggered_by, error, cost_usd,
      was_unchanged, new_suggestions)
    select r.id, r.project_id, r.decided_at, ${now}, ${status}, nullif(r.decision, 'scan'),
      (t.settings ->> 'activity_window_days')::int, r.events, r.active_days, ${suggestions},
      extract(epoch from least(${now}, r.deadline) - r.claimed_at), r.tier, r.triggered_by, ${error ?? null},
      (select sum(cost_usd) from scan_costs where scan_id = r.id), coalesce(r.changes = '[]', false), ${news}
    from ended r left join ticks t on t.id = r.tick_id
    order by r.seq`;
}
