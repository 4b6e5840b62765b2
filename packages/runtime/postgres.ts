import { setTimeout as sleep } from "node:timers/promises";
import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import { type Env, readConfig, urlOf } from "./config.ts";
import { ServiceError } from "./errors.ts";
import { isNeon, neonDriver } from "./stores/neon.ts";
import { pgDriver } from "./stores/pg.ts";
import { PostgresFailure } from "./stores/postgres-driver.ts";
import { SECOND } from "./time.ts";

export interface Postgres {
  run(statement: Sql): Promise<void>;
  rows<Row>(row: z.ZodType<Row>, statement: Sql): Promise<Row[]>;
  /**
   * One transaction that holds an advisory lock, so that all such transactions take turns. Each statement sees all that
   * earlier ones wrote, so a change of projects, slots or claims cannot race. Gives the last statement's rows.
   */
  inTurn<Row>(row: z.ZodType<Row>, ...statements: Sql[]): Promise<Row[]>;
  /** The same database with other terms, such as warming's lock or more time for bulk work. */
  with(terms: Terms): Postgres;
}

interface Terms {
  /** Which lock `inTurn` takes. Scans and warming share no rows, so neither need wait for the other. */
  lock?: "scans" | "warming";
  /** Added to the usual time limit. */
  extraSeconds?: number;
  /** Caps the time limit, for a caller that cannot wait as long as the others. */
  mostSeconds?: number;
  /** Every write does no harm if it runs twice, so one whose connection drops is tried again, as any read is. */
  repeatable?: boolean;
}

export const WARMING_TERMS: Terms = { lock: "warming", repeatable: true };

/** The wait before each retry. Neon's connections drop now and then. */
const RETRY_WAITS_MS = [50, 500];

const LOCKS = { scans: "forerunner", warming: "forerunner warming" };

/** Put among the statements of `inTurn`, it lets those before it run before the lock is taken. */
export const TURN_BEGINS = sql`select`;

export const databaseUrl = urlOf(/^postgres(ql)?$/, "postgres://user:password@host/database").refine((text) => {
  const url = new URL(text);
  return url.username && url.pathname.length > 1;
}, "must name a user and a database");

const MIGRATE = "The database is not up to date; run `forerunner migrate`";

/** By Postgres's codes for an unknown table, an unknown column, and a privilege that is lacking. */
const FIXES: Record<string, string> = {
  "42P01": MIGRATE,
  "42703": MIGRATE,
  "42501": "The user of DATABASE_URL should own its database and tables: ALTER DATABASE … OWNER TO …",
};

/** How long a call to Postgres may take. */
export function postgresLimitMs(env: Env, { extraSeconds = 0, mostSeconds = Infinity }: Terms = {}): number {
  const { FORERUNNER_DATABASE_SECONDS } = readConfig(env, {
    // Under the API's own 30 s, so that a stall is answered with a 503.
    FORERUNNER_DATABASE_SECONDS: z.coerce.number().positive().default(20),
  });
  return Math.ceil(Math.min(FORERUNNER_DATABASE_SECONDS + extraSeconds, mostSeconds) * SECOND);
}

export function connectPostgres(env: Env, terms: Terms = {}): Postgres {
  const { lock = "scans", repeatable = false } = terms;
  const url = new URL(readConfig(env, { DATABASE_URL: databaseUrl }).DATABASE_URL);
  const driver = isNeon(url) ? neonDriver(url) : pgDriver(url, env, lock, postgresLimitMs(env));
  const limitMs = postgresLimitMs(env, terms);
  const query = (statement: Sql): Promise<unknown[]> =>
    attempt(() => driver.query(statement, limitMs), repeatable || /^\s*select\b/.test(statement.text));
  return {
    run: async (statement) => void (await query(statement)),
    rows: async (row, statement) => (await query(statement)).map((value) => row.parse(value)),
    async inTurn(row, ...statements) {
      const all = [
        // The server gives up too, or a statement that nobody waits for would keep the lock.
        sql`select set_config('statement_timeout', ${limitMs}, true)`,
        ...statements.toSpliced(
          statements.indexOf(TURN_BEGINS) + 1,
          0,
          sql`select pg_advisory_xact_lock(hashtext(${LOCKS[lock]}))`,
        ),
      ];
      const rows = await attempt(() => driver.transact(all, limitMs), repeatable);
      return rows.map((value) => row.parse(value));
    },
    with: (changes) => connectPostgres(env, { ...terms, ...changes }),
  };
}

async function attempt<Result>(send: () => Promise<Result>, mayRepeat: boolean): Promise<Result> {
  for (const waitMs of mayRepeat ? RETRY_WAITS_MS : []) {
    try {
      return await send();
    } catch (error) {
      if (!(error instanceof PostgresFailure && error.isDropped)) explain(error);
      await sleep(waitMs);
    }
  }
  return send().catch(explain);
}

/** Throws what a user can be told of a `PostgresFailure`. */
export function explain(error: unknown): never {
  if (!(error instanceof PostgresFailure)) throw error;
  const fix = FIXES[error.code ?? ""];
  throw new ServiceError("Postgres", fix ? `${error.message}. ${fix}` : error.message, error.code);
}
