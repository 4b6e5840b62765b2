export default `
alter table projects
  add last_seen_at timestamptz,
  add first_batch_at timestamptz,
  -- When a check last found that its events had not changed, so that its batch still holds.
  add confirmed_at timestamptz;
update projects p set first_batch_at = first.at
from (select project_id, min(finished_at) as at from runs where status = 'completed' group by 1) first
where first.project_id = p.id;

-- The first and the latest view of any project's suggestions.
create table views (
  is_only_row boolean primary key default true check (is_only_row),
  first_at timestamptz not null,
  last_at timestamptz not null
);

-- A project's events by name, at the check before its last scan. Apart, since planning reads every project's row.
create table event_counts (
  project_id text collate "C" primary key references projects on delete cascade,
  counts jsonb not null
);

alter table requests
  drop constraint requests_decision_check,
  add check (decision in ('scan', 'low_activity', 'unchanged', 'check_failed')),
  -- What its check counted, until the scan has ended; and how that differed, if there was something to compare it with.
  add counts jsonb,
  add changes jsonb,
  -- How often the agent has been called for it, and whether the last call may yet report a cost.
  add tries int not null default 0,
  add owes_cost boolean not null default false;
update requests set tries = 1, owes_cost = state = 'scanning' where claimed_at is not null;
create index requests_owing on requests (claimed_at) where owes_cost;

alter table runs
  add was_unchanged boolean not null default false,
  -- The items that the batch before it lacked.
  add new_suggestions int,
  -- Set when its batch is replaced.
  add was_seen boolean;

alter table scan_costs add try int not null default 1, drop constraint scan_costs_pkey, add primary key (scan_id, try);

create or replace view signals_scout_suggestion_runs as
select day, count(status)::int as runs,
  count(*) filter (where status = 'completed')::int as completed,
  count(*) filter (where status = 'completed' and suggestion_count = 0)::int as empty,
  count(*) filter (where status = 'failed')::int as failed,
  count(*) filter (where status = 'skipped')::int as skipped,
  count(*) filter (where triggered_by = 'manual')::int as manual,
  count(*) filter (where triggered_by = 'audit')::int as audits,
  coalesce(sum(suggestion_count), 0)::int as suggestions,
  coalesce(sum(runtime_s), 0) as runtime_s,
  coalesce(sum(cost_usd), 0)::double precision as cost_usd,
  count(distinct scan_id)::int as priced,
  count(*) filter (where skip_reason = 'unchanged')::int as unchanged
from (
  select (finished_at at time zone 'UTC')::date as day, status, skip_reason, triggered_by, suggestion_count, runtime_s,
    null::numeric as cost_usd, null::uuid as scan_id from runs
  union all
  select (reported_at at time zone 'UTC')::date, null, null, null, null, null, cost_usd, scan_id from scan_costs
) entries group by day;
`;
