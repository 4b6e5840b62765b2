export default `
-- A scan that failed because nothing could reach the agent. A message for it is a replay, and queues it again.
alter table requests add can_replay boolean not null default false;

-- A queued scan whose message was used up while it had to wait for the agent's first cost. The next tick sends another.
alter table requests add is_held boolean not null default false;

-- A scan that has failed can still end well, by a replay or a late result. That is a second run, with an id of its own.
-- Null in older rows, whose id is their scan's.
alter table runs add scan_id uuid;

-- The items of the batch that were not stored: [{"index": 2, "skill_name": "x", "reason": "..."}].
alter table runs add dropped jsonb not null default '[]';

-- The operator's agent completed this scan, and not the built-in rules, which cost nothing.
alter table runs add by_agent boolean not null default false;
create index runs_by_agent on runs (seq) where by_agent;
`;
