export default `
create table settings (key text primary key, value jsonb not null);

create table projects (
  id text collate "C" primary key check (char_length(id) between 1 and 128),
  name text,
  parent_id text collate "C" check (parent_id <> id),
  ingested_event boolean not null default true,
  ai_approved boolean not null default false,
  set_up boolean not null default false,
  last_engaged_at timestamptz,
  last_member_login_at timestamptz,
  -- The rest is Forerunner's own, and kept on roots.
  status text check (status in ('fresh', 'empty', 'stale', 'failed', 'low_activity')),
  last_requested_at timestamptz,
  last_attempt_at timestamptz,
  scan_failures int not null default 0,
  check_failures int not null default 0,
  held_until timestamptz,
  batch_id uuid,
  generated_at timestamptz,
  notes text
);
create index projects_children on projects (parent_id) where parent_id is not null;

-- An upsert's rows wait here until all have arrived.
create unlogged table staged_projects (upsert_id uuid not null, staged_at timestamptz not null, projects json not null);

create function refuse(reason text) returns void language plpgsql
as $$ begin raise exception '%', reason using errcode = 'FR001'; end $$;

create table ticks (
  id text primary key,
  seq bigint generated always as identity,
  time timestamptz not null,
  scheduled boolean not null,
  settings jsonb not null
);

-- One project's way through a tick or a manual refresh:
--   reserve -> checking -> skipped | check_failed | closed | queued -> scanning -> completed | failed
create table requests (
  id uuid primary key default gen_random_uuid(),
  seq bigint generated always as identity,
  project_id text collate "C" references projects on delete set null,
  tick_id text references ticks on delete cascade,
  position int,
  tier int,
  triggered_by text not null check (triggered_by in ('schedule', 'manual', 'audit')),
  state text not null check (state in
    ('reserve', 'checking', 'skipped', 'check_failed', 'closed', 'queued', 'scanning', 'completed', 'failed')),
  opened_at timestamptz,
  promoted_by uuid,
  replays int not null default 0,
  send_owed boolean not null default false,
  decision text check (decision in ('scan', 'low_activity', 'check_failed')),
  reason text,
  events int,
  active_days int,
  decided_at timestamptz,
  previous_requested_at timestamptz,
  claimed_at timestamptz,
  deadline timestamptz,
  credential uuid not null default gen_random_uuid()
);
create unique index requests_one_open on requests (project_id) where state in ('checking', 'queued', 'scanning');
create index requests_by_project on requests (project_id, opened_at);
create index requests_by_tick on requests (tick_id, position);
create index requests_reserve on requests (tick_id, position) where state = 'reserve';
create index requests_owed on requests (seq) where send_owed;

-- One row per outcome. It is also the outbox of that outcome's event.
create table runs (
  id uuid primary key,
  seq bigint generated always as identity,
  project_id text collate "C" not null references projects on delete cascade,
  requested_at timestamptz not null,
  finished_at timestamptz not null,
  status text not null check (status in ('completed', 'failed', 'skipped')),
  skip_reason text,
  activity_window_days int,
  activity_event_count int,
  activity_active_days int,
  suggestion_count int not null default 0,
  runtime_s double precision,
  tier int,
  triggered_by text not null,
  error text,
  published boolean not null default false
);
create index runs_by_project on runs (project_id, seq);
create index runs_by_time on runs (finished_at);
create index runs_unpublished on runs (seq) where not published;

-- One row per skill ever suggested to a project, so that a dismissal outlives its batch.
create table suggestions (
  project_id text collate "C" not null references projects on delete cascade,
  skill_name text not null,
  batch_id uuid not null,
  position int not null,
  item jsonb,
  hidden boolean not null default false,
  accepted_from uuid,
  primary key (project_id, skill_name)
);

create view signals_scout_suggestion_runs as
select (finished_at at time zone 'UTC')::date as day,
  count(*)::int as runs,
  count(*) filter (where status = 'completed')::int as completed,
  count(*) filter (where status = 'completed' and suggestion_count = 0)::int as empty,
  count(*) filter (where status = 'failed')::int as failed,
  count(*) filter (where status = 'skipped')::int as skipped,
  count(*) filter (where triggered_by = 'manual')::int as manual,
  count(*) filter (where triggered_by = 'audit')::int as audits,
  sum(suggestion_count)::int as suggestions,
  coalesce(sum(runtime_s), 0) as runtime_s
from runs group by 1;
`;
