export default `
-- Apart from runs, since a scan is paid for even if it reports too late, or its project is then deleted.
create table scan_costs (
  scan_id uuid primary key,
  reported_at timestamptz not null,
  cost_usd numeric not null
);
create index scan_costs_by_time on scan_costs (reported_at);

alter table runs add cost_usd double precision;
-- The application marked the project stale after this scan began.
alter table requests add outdated boolean not null default false;
alter table staged_projects add part text;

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
  count(cost_usd)::int as priced
from (
  select (finished_at at time zone 'UTC')::date as day, status, triggered_by, suggestion_count, runtime_s,
    null::numeric as cost_usd from runs
  union all
  select (reported_at at time zone 'UTC')::date, null, null, null, null, cost_usd from scan_costs
) entries group by day;
`;
