export default `
alter table warm_passes rename reported to closed;
alter table warm_passes
  -- The order in which passes were recorded, which holds even if the clock is set back.
  add seq bigint,
  -- The hour of a scheduled pass; null for a manual one.
  add hour timestamptz,
  -- 0 is no limit.
  add max_requests int not null default 0,
  add requests int not null default 0,
  -- The number of the last request that succeeded.
  add last_success int not null default 0,
  -- The budget or max_requests ended it, so its warms with no outcome are over the budget.
  add limit_reached boolean not null default false,
  -- The waits that one sender leaves for the next.
  add pauses jsonb not null default '{}';
update warm_passes pass set seq = ordered.seq, closed = closed or payoff is not null,
  hour = case when pass.id ~ '^[0-9]{4}-[0-9]{2}-[0-9]{2}T' then pass.id::timestamptz end,
  requests = warmed + already_fresh + throttled
from (select id, row_number() over (order by started_at, ends_at) as seq from warm_passes) ordered where ordered.id = pass.id;
alter table warm_passes alter seq set not null;
alter table warm_passes alter seq add generated always as identity;
perform setval(pg_get_serial_sequence('warm_passes', 'seq'), max(seq)) from warm_passes;
create unique index warm_passes_in_order on warm_passes (seq);

update warm_passes pass set pauses = jsonb_build_object('waits', asked.waits)
from (
  select pass_id, jsonb_agg(jsonb_build_array(project_id, round(extract(epoch from ready_at) * 1000))) as waits
  from warm_projects where fortunes ->> 'kind' in ('rate_limited', 'unavailable') group by pass_id
) asked where asked.pass_id = pass.id;
drop table warm_projects;

-- A pass's counts now come from its warms until it is closed. Those that were only counted get a row each.
alter table warms drop constraint warms_pkey;
insert into warms (pass_id, project_id, variant_id, chance, cost_ms, worth, force, outcome)
select pass.id, '', '', 0, 0, 0, false, counted.outcome
from warm_passes pass,
  lateral (values ('warmed', warmed), ('already_fresh', already_fresh), ('failed', failed), ('backed_off', backed_off),
    ('project_gone', project_gone), ('over_budget', over_budget), ('withheld', withheld)) as counted(outcome, total),
  generate_series(1, counted.total - (select count(*) from warms w where w.pass_id = pass.id and w.outcome = counted.outcome))
where not pass.closed;

alter table warms
  -- Its place in the order of sending.
  add position int,
  add life_seconds int;
update warms w set position = ordered.position, life_seconds = pass.fresh_seconds
from (select ctid as row_id, row_number() over (partition by pass_id order by worth desc, variant_id) as position from warms) ordered,
  warm_passes pass
where ordered.row_id = w.ctid and pass.id = w.pass_id;
alter table warms drop worth, drop tries, alter life_seconds set not null, add primary key (pass_id, position);
create index warms_waiting on warms (pass_id, position) where outcome is null;
alter table warm_passes drop fresh_seconds, drop suspicion, drop suspects;

-- The wait now follows from the number of failures, so those that caused no wait must not count.
update warm_variants set failures = 1 where failures > 1 and backed_off_until <= tried_at;
alter table warm_variants
  drop backed_off_until,
  -- How long the application said that a new result lasts.
  add life_seconds int;
`;
