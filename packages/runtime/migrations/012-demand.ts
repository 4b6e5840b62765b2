export default `
-- The demand store. A scope is a hash of what is counted: the log's table and cluster, and the profile's tag and
-- shape_ignores. Days and slices are counted from the epoch, in UTC days and in quarters of an hour.

-- One project's requests on one day, as JSON. A writer that does not find the version that it read merges again.
create table demand_days (
  project_id text collate "C" not null,
  day integer not null,
  scope text not null,
  version integer not null,
  -- A limit of the store dropped some of the project's texts or counts when this day was written.
  is_trimmed boolean not null,
  queries text not null,
  primary key (project_id, day, scope)
);
create index demand_days_by_age on demand_days (day);
create index demand_days_trimmed on demand_days (day) where is_trimmed;

-- The queries' texts. Each date in one is replaced by the character U+0001, so a query whose dates move has one text.
create table demand_texts (
  project_id text collate "C" not null,
  text_id text collate "C" not null,
  scope text not null,
  last_day integer not null,
  has_dates boolean not null,
  text text not null,
  primary key (project_id, text_id, scope)
);
create index demand_texts_by_age on demand_texts (last_day);

-- The slices of the log that have been read.
create table demand_slices (
  scope text not null,
  slice integer not null,
  -- The log's rows in the slice at checked_at. Null for a slice that was imported from a rollup.
  log_rows double precision,
  checked_at timestamptz not null,
  -- The requests that could not be used, by cause.
  flaws jsonb not null,
  primary key (scope, slice)
);

-- The holdout is gone. Its estimate is shared out among its days as plain figures, each on the first settled pass of its
-- day. The days that status shows keep the estimate that it showed, and older days take the one over all days.
-- The withheld projects missed "ratio" times what was expected of them under warming, and the 95% interval is taken on the
-- logarithm of that. With under 30 withheld project-days there never was a figure.
with periods as (
  select date_trunc('day', max(started_at), 'UTC') - interval '168 hours' as since from warm_passes
  union all select '-infinity'
), days as (
  select day, side.key as side, sums.*
  from holdout_days, jsonb_each(comparison) side, jsonb_to_record(side.value)
    as sums(count float8, missed float8, expected float8, missed_squares float8, products float8, expected_squares float8)
), sides as (
  select since, side, sum(count) as count, sum(missed) as missed, sum(expected) as expected,
    sum(missed_squares) as missed_squares, sum(products) as products, sum(expected_squares) as expected_squares
  from periods join days on day >= since group by since, side
), estimates as (
  select since, ratio, exp(least(1.96 * sqrt((1 + withheld.expected / warmed.expected) * greatest(0,
    (withheld.missed_squares - 2 * ratio * withheld.products + ratio ^ 2 * withheld.expected_squares) / withheld.missed ^ 2,
    (warmed.missed_squares - 2 * warmed.products + warmed.expected_squares) / (warmed.expected * withheld.missed))), 100)) as margin
  from sides withheld join sides warmed using (since), lateral (select withheld.missed / nullif(withheld.expected, 0) as ratio) found
  where withheld.side = 'withheld' and warmed.side = 'warmed'
    and withheld.count >= 30 and withheld.missed > 0 and withheld.expected > 0 and warmed.expected > 0
)
update warm_passes set payoff = payoff || jsonb_build_object('holdout', jsonb_build_object(
  'project_days', withheld.count,
  'spared_seconds', (ratio - 1) * warmed.missed,
  'low_seconds', (ratio / margin - 1) * warmed.missed,
  'high_seconds', (ratio * margin - 1) * warmed.missed))
from days withheld join days warmed using (day) join estimates on since = (select max(since) from periods where since <= day)
where withheld.side = 'withheld' and warmed.side = 'warmed' and id = (
  select id from warm_passes
  where payoff is not null and started_at >= day and started_at < day + interval '24 hours' order by started_at limit 1);

drop table holdout_days;
delete from settings where key in ('WEB_ANALYTICS_WARMING_HOLDOUT_SHARE', 'WEB_ANALYTICS_WARMING_MEMORY_GB');

-- Missed warms are now found in the demand store, when their pass is settled.
alter table warm_passes drop holdout_share, drop counted_misses;
alter table warms drop missed;
`;
