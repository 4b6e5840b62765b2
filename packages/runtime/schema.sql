-- For reading only: the tables after all of the migrations. test/stores/schema.test.ts writes this file.

CREATE FUNCTION refuse(reason text) RETURNS void
    LANGUAGE plpgsql
    AS $$ begin raise exception '%', reason using errcode = 'FR001'; end $$;

CREATE TABLE cache_observation (
    is_only_row boolean DEFAULT true NOT NULL,
    observation jsonb NOT NULL,
    CONSTRAINT cache_observation_is_only_row_check CHECK (is_only_row)
);

CREATE TABLE data_changes (
    project_id text NOT NULL COLLATE pg_catalog."C",
    slice integer NOT NULL,
    first_at timestamp with time zone NOT NULL,
    last_at timestamp with time zone NOT NULL
);

CREATE TABLE deletions (
    project_id text NOT NULL COLLATE pg_catalog."C",
    deleted_at timestamp with time zone NOT NULL,
    erased boolean DEFAULT false NOT NULL
);

CREATE TABLE projects (
    id text NOT NULL COLLATE pg_catalog."C",
    name text,
    parent_id text COLLATE pg_catalog."C",
    ingested_event boolean DEFAULT true NOT NULL,
    ai_approved boolean DEFAULT false NOT NULL,
    set_up boolean DEFAULT false NOT NULL,
    last_engaged_at timestamp with time zone,
    last_member_login_at timestamp with time zone,
    status text,
    last_requested_at timestamp with time zone,
    last_attempt_at timestamp with time zone,
    scan_failures integer DEFAULT 0 NOT NULL,
    check_failures integer DEFAULT 0 NOT NULL,
    held_until timestamp with time zone,
    batch_id uuid,
    generated_at timestamp with time zone,
    notes text,
    last_seen_at timestamp with time zone,
    first_batch_at timestamp with time zone,
    confirmed_at timestamp with time zone,
    CONSTRAINT projects_check CHECK ((parent_id <> id)),
    CONSTRAINT projects_id_check CHECK (((char_length(id) >= 1) AND (char_length(id) <= 128))),
    CONSTRAINT projects_status_check CHECK ((status = ANY (ARRAY['fresh'::text, 'empty'::text, 'stale'::text, 'failed'::text, 'low_activity'::text])))
);

CREATE VIEW deleted_projects AS
 SELECT d.project_id,
    d.deleted_at,
    d.erased
   FROM deletions d
  WHERE (NOT (EXISTS ( SELECT
           FROM projects p
          WHERE (p.id = d.project_id))));

CREATE TABLE demand_days (
    project_id text NOT NULL COLLATE pg_catalog."C",
    day integer NOT NULL,
    scope text NOT NULL,
    version integer NOT NULL,
    is_trimmed boolean NOT NULL,
    queries text NOT NULL
);

CREATE TABLE demand_slices (
    scope text NOT NULL,
    slice integer NOT NULL,
    log_rows double precision,
    checked_at timestamp with time zone NOT NULL,
    flaws jsonb NOT NULL
);

CREATE TABLE demand_texts (
    project_id text NOT NULL COLLATE pg_catalog."C",
    text_id text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL,
    last_day integer NOT NULL,
    has_dates boolean NOT NULL,
    text text NOT NULL
);

CREATE TABLE event_counts (
    project_id text NOT NULL COLLATE pg_catalog."C",
    counts jsonb NOT NULL
);

CREATE TABLE forecasts (
    scope text NOT NULL,
    days integer NOT NULL,
    model jsonb NOT NULL
);

CREATE TABLE forerunner_migrations (
    name text NOT NULL
);

CREATE TABLE leases (
    name text NOT NULL,
    holder uuid NOT NULL,
    expires_at timestamp with time zone NOT NULL
);

CREATE TABLE requests (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    seq bigint NOT NULL,
    project_id text COLLATE pg_catalog."C",
    tick_id text,
    "position" integer,
    tier integer,
    triggered_by text NOT NULL,
    state text NOT NULL,
    opened_at timestamp with time zone,
    promoted_by uuid,
    replays integer DEFAULT 0 NOT NULL,
    send_owed boolean DEFAULT false NOT NULL,
    decision text,
    reason text,
    events integer,
    active_days integer,
    decided_at timestamp with time zone,
    previous_requested_at timestamp with time zone,
    claimed_at timestamp with time zone,
    deadline timestamp with time zone,
    credential uuid DEFAULT gen_random_uuid() NOT NULL,
    outdated boolean DEFAULT false NOT NULL,
    counts jsonb,
    changes jsonb,
    tries integer DEFAULT 0 NOT NULL,
    owes_cost boolean DEFAULT false NOT NULL,
    call_ends_at timestamp with time zone,
    can_replay boolean DEFAULT false NOT NULL,
    is_held boolean DEFAULT false NOT NULL,
    CONSTRAINT requests_decision_check CHECK ((decision = ANY (ARRAY['scan'::text, 'low_activity'::text, 'unchanged'::text, 'check_failed'::text]))),
    CONSTRAINT requests_state_check CHECK ((state = ANY (ARRAY['reserve'::text, 'checking'::text, 'skipped'::text, 'check_failed'::text, 'closed'::text, 'queued'::text, 'scanning'::text, 'completed'::text, 'failed'::text]))),
    CONSTRAINT requests_triggered_by_check CHECK ((triggered_by = ANY (ARRAY['schedule'::text, 'manual'::text, 'audit'::text])))
);

ALTER TABLE requests ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME requests_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE runs (
    id uuid NOT NULL,
    seq bigint NOT NULL,
    project_id text NOT NULL COLLATE pg_catalog."C",
    requested_at timestamp with time zone NOT NULL,
    finished_at timestamp with time zone NOT NULL,
    status text NOT NULL,
    skip_reason text,
    activity_window_days integer,
    activity_event_count integer,
    activity_active_days integer,
    suggestion_count integer DEFAULT 0 NOT NULL,
    runtime_s double precision,
    tier integer,
    triggered_by text NOT NULL,
    error text,
    published boolean DEFAULT false NOT NULL,
    cost_usd double precision,
    was_unchanged boolean DEFAULT false NOT NULL,
    new_suggestions integer,
    was_seen boolean,
    scan_id uuid,
    dropped jsonb DEFAULT '[]'::jsonb NOT NULL,
    by_agent boolean DEFAULT false NOT NULL,
    CONSTRAINT runs_status_check CHECK ((status = ANY (ARRAY['completed'::text, 'failed'::text, 'skipped'::text])))
);

ALTER TABLE runs ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME runs_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE scan_costs (
    scan_id uuid NOT NULL,
    reported_at timestamp with time zone NOT NULL,
    cost_usd numeric NOT NULL,
    try integer DEFAULT 1 NOT NULL,
    is_counted boolean DEFAULT false NOT NULL
);

CREATE TABLE settings (
    key text NOT NULL,
    value jsonb NOT NULL
);

CREATE VIEW signals_scout_suggestion_runs AS
 SELECT entries.day,
    (count(entries.status))::integer AS runs,
    (count(*) FILTER (WHERE (entries.status = 'completed'::text)))::integer AS completed,
    (count(*) FILTER (WHERE ((entries.status = 'completed'::text) AND (entries.suggestion_count = 0))))::integer AS empty,
    (count(*) FILTER (WHERE (entries.status = 'failed'::text)))::integer AS failed,
    (count(*) FILTER (WHERE (entries.status = 'skipped'::text)))::integer AS skipped,
    (count(*) FILTER (WHERE (entries.triggered_by = 'manual'::text)))::integer AS manual,
    (count(*) FILTER (WHERE (entries.triggered_by = 'audit'::text)))::integer AS audits,
    (COALESCE(sum(entries.suggestion_count), (0)::bigint))::integer AS suggestions,
    COALESCE(sum(entries.runtime_s), (0)::double precision) AS runtime_s,
    (COALESCE(sum(entries.cost_usd), (0)::numeric))::double precision AS cost_usd,
    (count(DISTINCT entries.scan_id))::integer AS priced,
    (count(*) FILTER (WHERE (entries.skip_reason = 'unchanged'::text)))::integer AS unchanged
   FROM ( SELECT ((runs.finished_at AT TIME ZONE 'UTC'::text))::date AS day,
            runs.status,
            runs.skip_reason,
            runs.triggered_by,
            runs.suggestion_count,
            runs.runtime_s,
            NULL::numeric AS cost_usd,
            NULL::uuid AS scan_id
           FROM runs
        UNION ALL
         SELECT ((scan_costs.reported_at AT TIME ZONE 'UTC'::text))::date AS timezone,
            NULL::text,
            NULL::text,
            NULL::text,
            NULL::integer,
            NULL::double precision,
            scan_costs.cost_usd,
            scan_costs.scan_id
           FROM scan_costs) entries
  GROUP BY entries.day;

CREATE UNLOGGED TABLE staged_projects (
    upsert_id uuid NOT NULL,
    staged_at timestamp with time zone NOT NULL,
    projects json NOT NULL,
    part text
);

CREATE TABLE suggestions (
    project_id text NOT NULL COLLATE pg_catalog."C",
    skill_name text NOT NULL,
    batch_id uuid NOT NULL,
    "position" integer NOT NULL,
    item jsonb,
    hidden boolean DEFAULT false NOT NULL,
    accepted_from uuid
);

CREATE TABLE ticks (
    id text NOT NULL,
    seq bigint NOT NULL,
    "time" timestamp with time zone NOT NULL,
    scheduled boolean NOT NULL,
    settings jsonb NOT NULL
);

ALTER TABLE ticks ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME ticks_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE views (
    is_only_row boolean DEFAULT true NOT NULL,
    first_at timestamp with time zone NOT NULL,
    last_at timestamp with time zone NOT NULL,
    CONSTRAINT views_is_only_row_check CHECK (is_only_row)
);

CREATE TABLE warm_passes (
    id text NOT NULL,
    started_at timestamp with time zone NOT NULL,
    ends_at timestamp with time zone NOT NULL,
    shapes integer,
    stopped text,
    warmed integer DEFAULT 0 NOT NULL,
    already_fresh integer DEFAULT 0 NOT NULL,
    failed integer DEFAULT 0 NOT NULL,
    backed_off integer DEFAULT 0 NOT NULL,
    project_gone integer DEFAULT 0 NOT NULL,
    whole boolean DEFAULT true NOT NULL,
    hits_seen boolean DEFAULT false NOT NULL,
    budget_ms double precision DEFAULT 0 NOT NULL,
    spent_ms double precision DEFAULT 0 NOT NULL,
    over_budget integer DEFAULT 0 NOT NULL,
    withheld integer DEFAULT 0 NOT NULL,
    throttled integer DEFAULT 0 NOT NULL,
    problem text,
    rate_limited boolean DEFAULT false NOT NULL,
    paused_until timestamp with time zone,
    closed boolean DEFAULT false NOT NULL,
    payoff jsonb,
    seq bigint NOT NULL,
    hour timestamp with time zone,
    max_requests integer DEFAULT 0 NOT NULL,
    requests integer DEFAULT 0 NOT NULL,
    last_success integer DEFAULT 0 NOT NULL,
    limit_reached boolean DEFAULT false NOT NULL,
    pauses jsonb DEFAULT '{}'::jsonb NOT NULL,
    by_forecast boolean DEFAULT false NOT NULL,
    settled_at timestamp with time zone,
    requested boolean DEFAULT false NOT NULL
);

ALTER TABLE warm_passes ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME warm_passes_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE SEQUENCE warm_request_turns
    AS integer
    START WITH 0
    INCREMENT BY 1
    MINVALUE 0
    MAXVALUE 3999999
    CACHE 1
    CYCLE;

CREATE TABLE warm_requests (
    id uuid NOT NULL,
    pass_id text NOT NULL,
    project_id text NOT NULL COLLATE pg_catalog."C",
    requested_at timestamp with time zone NOT NULL,
    most_warms integer NOT NULL,
    force boolean NOT NULL,
    calls integer DEFAULT 1 NOT NULL,
    planned_calls integer DEFAULT 0 NOT NULL
);

CREATE TABLE warm_variants (
    project_id text NOT NULL COLLATE pg_catalog."C",
    variant_id text NOT NULL,
    outcome text,
    tried_at timestamp with time zone NOT NULL,
    failures integer DEFAULT 0 NOT NULL,
    fresh_until timestamp with time zone,
    ms integer,
    life_seconds integer,
    planned_at timestamp with time zone,
    requested boolean DEFAULT false NOT NULL
);

CREATE TABLE warms (
    pass_id text NOT NULL,
    project_id text NOT NULL COLLATE pg_catalog."C",
    variant_id text NOT NULL,
    query text,
    chance double precision NOT NULL,
    cost_ms integer NOT NULL,
    force boolean NOT NULL,
    covered_until timestamp with time zone,
    outcome text,
    sent_at timestamp with time zone,
    ms integer,
    "position" integer NOT NULL,
    life_seconds integer NOT NULL,
    project_failed boolean DEFAULT false NOT NULL,
    clock jsonb,
    request_id uuid
);

ALTER TABLE ONLY cache_observation
    ADD CONSTRAINT cache_observation_pkey PRIMARY KEY (is_only_row);

ALTER TABLE ONLY data_changes
    ADD CONSTRAINT data_changes_pkey PRIMARY KEY (project_id, slice);

ALTER TABLE ONLY deletions
    ADD CONSTRAINT deletions_pkey PRIMARY KEY (project_id);

ALTER TABLE ONLY demand_days
    ADD CONSTRAINT demand_days_pkey PRIMARY KEY (project_id, day, scope);

ALTER TABLE ONLY demand_slices
    ADD CONSTRAINT demand_slices_pkey PRIMARY KEY (scope, slice);

ALTER TABLE ONLY demand_texts
    ADD CONSTRAINT demand_texts_pkey PRIMARY KEY (project_id, text_id, scope);

ALTER TABLE ONLY event_counts
    ADD CONSTRAINT event_counts_pkey PRIMARY KEY (project_id);

ALTER TABLE ONLY forecasts
    ADD CONSTRAINT forecasts_pkey PRIMARY KEY (scope);

ALTER TABLE ONLY forerunner_migrations
    ADD CONSTRAINT forerunner_migrations_pkey PRIMARY KEY (name);

ALTER TABLE ONLY leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (name);

ALTER TABLE ONLY projects
    ADD CONSTRAINT projects_pkey PRIMARY KEY (id);

ALTER TABLE ONLY requests
    ADD CONSTRAINT requests_pkey PRIMARY KEY (id);

ALTER TABLE ONLY runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);

ALTER TABLE ONLY scan_costs
    ADD CONSTRAINT scan_costs_pkey PRIMARY KEY (scan_id, try);

ALTER TABLE ONLY settings
    ADD CONSTRAINT settings_pkey PRIMARY KEY (key);

ALTER TABLE ONLY suggestions
    ADD CONSTRAINT suggestions_pkey PRIMARY KEY (project_id, skill_name);

ALTER TABLE ONLY ticks
    ADD CONSTRAINT ticks_pkey PRIMARY KEY (id);

ALTER TABLE ONLY views
    ADD CONSTRAINT views_pkey PRIMARY KEY (is_only_row);

ALTER TABLE ONLY warm_passes
    ADD CONSTRAINT warm_passes_pkey PRIMARY KEY (id);

ALTER TABLE ONLY warm_requests
    ADD CONSTRAINT warm_requests_pkey PRIMARY KEY (id);

ALTER TABLE ONLY warm_variants
    ADD CONSTRAINT warm_variants_pkey PRIMARY KEY (project_id, variant_id);

ALTER TABLE ONLY warms
    ADD CONSTRAINT warms_pkey PRIMARY KEY (pass_id, "position");

CREATE INDEX data_changes_by_age ON data_changes USING btree (slice);

CREATE INDEX demand_days_by_age ON demand_days USING btree (day);

CREATE INDEX demand_days_trimmed ON demand_days USING btree (day) WHERE is_trimmed;

CREATE INDEX demand_texts_by_age ON demand_texts USING btree (last_day);

CREATE INDEX projects_children ON projects USING btree (parent_id) WHERE (parent_id IS NOT NULL);

CREATE INDEX requests_by_project ON requests USING btree (project_id, opened_at);

CREATE INDEX requests_by_tick ON requests USING btree (tick_id, "position");

CREATE UNIQUE INDEX requests_one_open ON requests USING btree (project_id) WHERE (state = ANY (ARRAY['checking'::text, 'queued'::text, 'scanning'::text]));

CREATE INDEX requests_owed ON requests USING btree (seq) WHERE send_owed;

CREATE INDEX requests_owing ON requests USING btree (claimed_at) WHERE owes_cost;

CREATE INDEX requests_reserve ON requests USING btree (tick_id, "position") WHERE (state = 'reserve'::text);

CREATE INDEX runs_by_agent ON runs USING btree (seq) WHERE by_agent;

CREATE INDEX runs_by_project ON runs USING btree (project_id, seq);

CREATE INDEX runs_by_time ON runs USING btree (finished_at);

CREATE INDEX runs_unpublished ON runs USING btree (seq) WHERE (NOT published);

CREATE INDEX scan_costs_by_time ON scan_costs USING btree (reported_at);

CREATE INDEX scan_costs_uncounted ON scan_costs USING btree (reported_at) WHERE (NOT is_counted);

CREATE INDEX warm_passes_by_end ON warm_passes USING btree (ends_at);

CREATE INDEX warm_passes_by_start ON warm_passes USING btree (started_at);

CREATE UNIQUE INDEX warm_passes_in_order ON warm_passes USING btree (seq);

CREATE INDEX warm_requests_by_age ON warm_requests USING btree (requested_at);

CREATE INDEX warm_requests_by_project ON warm_requests USING btree (project_id, pass_id);

CREATE INDEX warm_requests_unplanned ON warm_requests USING btree (pass_id, requested_at) WHERE (planned_calls < calls);

CREATE INDEX warm_variants_by_age ON warm_variants USING btree (tried_at);

CREATE INDEX warms_by_request ON warms USING btree (request_id) WHERE (request_id IS NOT NULL);

CREATE INDEX warms_not_found ON warms USING btree (pass_id) WHERE (outcome = 'project_gone'::text);

CREATE INDEX warms_waiting ON warms USING btree (pass_id, "position") WHERE (outcome IS NULL);

ALTER TABLE ONLY event_counts
    ADD CONSTRAINT event_counts_project_id_fkey FOREIGN KEY (project_id) REFERENCES projects(id) ON DELETE CASCADE;

ALTER TABLE ONLY requests
    ADD CONSTRAINT requests_project_id_fkey FOREIGN KEY (project_id) REFERENCES projects(id) ON DELETE SET NULL;

ALTER TABLE ONLY requests
    ADD CONSTRAINT requests_tick_id_fkey FOREIGN KEY (tick_id) REFERENCES ticks(id) ON DELETE CASCADE;

ALTER TABLE ONLY runs
    ADD CONSTRAINT runs_project_id_fkey FOREIGN KEY (project_id) REFERENCES projects(id) ON DELETE CASCADE;

ALTER TABLE ONLY suggestions
    ADD CONSTRAINT suggestions_project_id_fkey FOREIGN KEY (project_id) REFERENCES projects(id) ON DELETE CASCADE;

ALTER TABLE ONLY warm_requests
    ADD CONSTRAINT warm_requests_pass_id_fkey FOREIGN KEY (pass_id) REFERENCES warm_passes(id) ON DELETE CASCADE;

ALTER TABLE ONLY warms
    ADD CONSTRAINT warms_pass_id_fkey FOREIGN KEY (pass_id) REFERENCES warm_passes(id) ON DELETE CASCADE;

ALTER TABLE ONLY warms
    ADD CONSTRAINT warms_request_id_fkey FOREIGN KEY (request_id) REFERENCES warm_requests(id) ON DELETE SET NULL;
