export default `
create table deletions (
  project_id text collate "C" primary key,
  deleted_at timestamptz not null,
  -- Neither Redis nor the rollup holds its queries any more.
  erased boolean not null default false
);
create view deleted_projects as
select * from deletions d where not exists (select from projects p where p.id = d.project_id);

alter table warm_passes
  add whole boolean not null default true,
  add fresh_seconds int not null default 3600,
  add hits_seen boolean not null default false,
  add budget_ms double precision not null default 0,
  -- Measured time, and the allowances of the claims that are under way.
  add spent_ms double precision not null default 0,
  add over_budget int not null default 0,
  add withheld int not null default 0,
  add throttled int not null default 0,
  add problem text,
  -- The projects that have met one kind of refusal since the last success.
  add suspicion text,
  add suspects text[] not null default '{}',
  add rate_limited boolean not null default false,
  add paused_until timestamptz,
  add reported boolean not null default true,
  add payoff jsonb;
alter table warm_passes alter reported set default false;

-- What a pass is to warm. A query is kept only until its warm has an outcome.
create table warms (
  pass_id text not null references warm_passes on delete cascade,
  project_id text collate "C" not null,
  variant_id text not null,
  query text,
  chance double precision not null,
  cost_ms int not null,
  worth double precision not null,
  force boolean not null,
  covered_until timestamptz,
  tries int not null default 0,
  outcome text,
  sent_at timestamptz,
  ms int,
  primary key (pass_id, project_id, variant_id)
);

-- What the last warm of a variant told.
create table warm_variants (
  project_id text collate "C" not null,
  variant_id text not null,
  outcome text,
  tried_at timestamptz not null,
  failures int not null default 0,
  backed_off_until timestamptz,
  fresh_until timestamptz,
  ms int,
  primary key (project_id, variant_id)
);
create index warm_variants_by_age on warm_variants (tried_at);

-- These rows carry a shape's id, and stand for its most requested variant until that has a row of its own.
insert into warm_variants (project_id, variant_id, outcome, tried_at, failures, backed_off_until)
select w.project_id, shape, w.outcomes ->> shape, pass.started_at, coalesce((w.backoff -> shape ->> 'failures')::int, 0),
  to_timestamp((w.backoff -> shape ->> 'until')::double precision / 1000)
from warm_projects w join warm_passes pass on pass.id = w.pass_id, jsonb_object_keys(w.outcomes || w.backoff) as shape;

alter table warm_projects
  drop outcomes,
  drop backoff,
  add ready_at timestamptz,
  -- The worth of its best warm that has no outcome yet.
  add best double precision,
  add fortunes jsonb;
update warm_projects set ready_at = busy_until;
create index warm_projects_best_first on warm_projects (pass_id, best desc) where best is not null;
`;
