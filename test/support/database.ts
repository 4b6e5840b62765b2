// Forerunner's tables in Postgres, with a clock and the helpers that need nothing else.

import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import { embeddedPostgres } from "../../packages/hosts/local/postgres.ts";
import type { Postgres } from "../../packages/runtime/postgres.ts";
import { plus } from "../../packages/runtime/time.ts";
import { changeSettings } from "../../packages/settings/store.ts";
import { type ProjectInput, upsertProjects } from "../../packages/suggestions/projects/upsert.ts";
import { serverPostgres } from "./servers.ts";

/** A database on the server at `url`, or else the embedded engine. */
export function startPostgres(url = process.env.TEST_POSTGRES_URL) {
  return url ? serverPostgres(url) : embeddedPostgres();
}

/** Only those that have been written to, since each takes a millisecond or two. */
export function emptyTables(db: Postgres) {
  return db.run(sql`
    do $$ declare used text := (
      select string_agg(oid::regclass::text, ', ') from pg_class
      where relnamespace = 'public'::regnamespace and relkind = 'r' and relname <> 'forerunner_migrations' and pg_relation_size(oid) > 0);
    begin
      if used is not null then execute 'truncate ' || used || ' cascade'; end if;
    end $$`);
}

export function databaseHelpers(db: Postgres, clock: { time: Date }) {
  const set = (changes: Record<string, unknown>) => changeSettings(db, changes);
  return {
    db,
    set,
    enable: (changes = {}) => set({ enabled: true, eligibility_tier: 4, ...changes }),
    rows: (statement: Sql) => db.rows(z.record(z.string(), z.any()), statement),
    /** Approved, unless they say otherwise. */
    addProjects: (...projects: (string | ProjectInput)[]) =>
      upsertProjects(
        db,
        projects.map((project, place) => ({
          place,
          project: { ai_approved: true, ...(typeof project === "string" ? { id: project } : project) },
        })),
        "index",
        clock.time,
      ),
    advance(milliseconds: number) {
      clock.time = plus(clock.time, milliseconds);
    },
    ago: (milliseconds: number) => clock.time.getTime() - milliseconds,
  };
}
