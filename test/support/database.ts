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

/** Every other table refers to one of these. */
export function emptyTables(db: Postgres) {
  return db.run(
    sql`truncate settings, projects, ticks, staged_projects, scan_costs, leases, warm_passes, warm_variants, deletions, cache_observation, demand_days, demand_texts, demand_slices, data_changes, forecasts, views cascade`,
  );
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
