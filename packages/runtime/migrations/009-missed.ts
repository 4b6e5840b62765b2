export default `
alter table warm_passes
  -- Its warms were chosen by their chances, so its misses can be held against what the forecast expected.
  add by_forecast boolean not null default false,
  -- Its planner could read the latest requests, and so marked the earlier warms that were missed.
  add counted_misses boolean not null default false,
  add settled_at timestamptz;

alter table warms
  -- A user had the same text computed again while this warm's result should have lasted.
  add missed boolean not null default false,
  -- In the last pass that tried its project, all of that project's warms failed.
  add project_failed boolean not null default false;

-- When the pass of that warm was started. It is null in older rows, for which tried_at stands in.
alter table warm_variants add planned_at timestamptz;

update warm_passes set pauses = jsonb_set(pauses, '{waits}', (
  select coalesce(jsonb_agg(wait), '[]') from jsonb_array_elements(pauses -> 'waits') wait
  where wait ->> 0 not in (select project_id from deleted_projects)))
where pauses -> 'waits' <> '[]';
`;
