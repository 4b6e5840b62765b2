export default `
create table leases (name text primary key, holder uuid not null, expires_at timestamptz not null);

create table warm_passes (
  id text primary key,
  started_at timestamptz not null,
  ends_at timestamptz not null,
  -- Null until every message of the pass has been sent.
  shapes int,
  stopped text,
  warmed int not null default 0,
  already_fresh int not null default 0,
  failed int not null default 0,
  backed_off int not null default 0,
  project_gone int not null default 0
);

-- A project's claim, its progress in the latest pass that reached it, and its failing shapes.
create table warm_projects (
  project_id text collate "C" primary key,
  pass_id text not null references warm_passes on delete cascade,
  holder uuid,
  busy_until timestamptz not null,
  outcomes jsonb not null default '{}',
  backoff jsonb not null default '{}'
);
`;
