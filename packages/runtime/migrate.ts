import sql, { raw } from "sql-template-tag";
import * as z from "zod";
import suggestions from "./migrations/001-suggestions.ts";
import warming from "./migrations/002-warming.ts";
import warms from "./migrations/003-warms.ts";
import costs from "./migrations/004-costs.ts";
import sender from "./migrations/005-sender.ts";
import observations from "./migrations/006-observations.ts";
import rescans from "./migrations/007-rescans.ts";
import calls from "./migrations/008-calls.ts";
import missed from "./migrations/009-missed.ts";
import clock from "./migrations/010-clock.ts";
import secondOutcomes from "./migrations/011-second-outcomes.ts";
import demand from "./migrations/012-demand.ts";
import requestedWarms from "./migrations/013-requested-warms.ts";
import type { Postgres } from "./postgres.ts";

/** Append only: a migration that has been released is never edited. */
export const MIGRATIONS: Record<string, string> = {
  "001-suggestions": suggestions,
  "002-warming": warming,
  "003-warms": warms,
  "004-costs": costs,
  "005-sender": sender,
  "006-observations": observations,
  "007-rescans": rescans,
  "008-calls": calls,
  "009-missed": missed,
  "010-clock": clock,
  "011-second-outcomes": secondOutcomes,
  "012-demand": demand,
  "013-requested-warms": requestedWarms,
};

export async function pendingMigrations(db: Postgres): Promise<string[]> {
  const name = z.object({ name: z.string() });
  const tables = await db.rows(
    name,
    sql`select relname as name from pg_class where oid = to_regclass('forerunner_migrations')`,
  );
  const applied = tables.length ? await db.rows(name, sql`select name from forerunner_migrations`) : [];
  return Object.keys(MIGRATIONS).filter((migration) => !applied.some((row) => row.name === migration));
}

/** Applies what is pending, all or nothing. Safe to repeat, and to run twice at once. */
export async function migrate(db: Postgres): Promise<string[]> {
  const pending = await pendingMigrations(db);
  // Neon's HTTP driver takes one statement at a time; a DO block is one.
  const steps = pending.map((name) =>
    raw(`do $migration$ begin
      insert into forerunner_migrations values ('${name}') on conflict do nothing;
      if found then ${MIGRATIONS[name]} end if;
    end $migration$`),
  );
  await db
    .with({ extraSeconds: 600 })
    .inTurn(z.unknown(), sql`create table if not exists forerunner_migrations (name text primary key)`, ...steps);
  return pending;
}
