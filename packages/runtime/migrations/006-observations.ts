export default `
-- What the log has shown of the application's cache.
create table cache_observation (
  is_only_row boolean primary key default true check (is_only_row),
  observation jsonb not null
);

-- The share of projects that the pass withheld. The passes before this withheld single warms.
alter table warm_passes add holdout_share double precision not null default 0;

-- For each UTC day with a holdout, the sums that compare the withheld projects with the others.
create table holdout_days (
  day timestamptz primary key,
  comparison jsonb not null
);
`;
