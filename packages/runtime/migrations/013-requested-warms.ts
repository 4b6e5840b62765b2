export default `
-- The warms that the application asks for in one clock hour belong to one pass, which runs beside the others.
alter table warm_passes add requested boolean not null default false;
create index warm_passes_by_start on warm_passes (started_at);
create index warm_passes_by_end on warm_passes (ends_at);

create table warm_requests (
  id uuid primary key,
  pass_id text not null references warm_passes on delete cascade,
  project_id text collate "C" not null,
  requested_at timestamptz not null,
  most_warms integer not null,
  -- A forced call has not been planned yet.
  force boolean not null,
  -- The calls that have changed this request, and how many of them its warms were planned for.
  calls integer not null default 1,
  planned_calls integer not null default 0
);
create index warm_requests_by_project on warm_requests (project_id, pass_id);
create index warm_requests_by_age on warm_requests (requested_at);
create index warm_requests_unplanned on warm_requests (pass_id, requested_at) where planned_calls < calls;

-- Numbers each planning of a request, for its warms' positions.
create sequence warm_request_turns as integer minvalue 0 maxvalue 3999999 cycle;

alter table warms add request_id uuid references warm_requests on delete set null;
create index warms_by_request on warms (request_id) where request_id is not null;
-- A request's outcomes look among these, and must not scan the hourly pass's warms for them.
create index warms_not_found on warms (pass_id) where outcome = 'project_gone';

-- Its last warm was one that the application asked for.
alter table warm_variants add requested boolean not null default false;

-- When the application said that a project's data had changed: the first and the last time in each quarter of an hour.
-- The empty id stands for all projects.
create table data_changes (
  project_id text collate "C" not null,
  slice integer not null,
  first_at timestamptz not null,
  last_at timestamptz not null,
  primary key (project_id, slice)
);
create index data_changes_by_age on data_changes (slice);

-- The latest selection's forecast, and how many days it counted. The warmer plans requests with it, and has no Redis.
create table forecasts (
  scope text primary key,
  days integer not null,
  model jsonb not null
);

-- The cost has been added to the metric, or is from before there was one.
alter table scan_costs add is_counted boolean not null default true;
alter table scan_costs alter is_counted set default false;
create index scan_costs_uncounted on scan_costs (reported_at) where not is_counted;
`;
