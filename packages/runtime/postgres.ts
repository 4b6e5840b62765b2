import { setTimeout as sleep } from "node:timers/promises";
import { NeonDbError, neon, neonConfig } from "@neondatabase/serverless";
import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import { type Env, readConfig, urlOf } from "./config.ts";
import { networkProblem, ServiceError } from "./errors.ts";
import { SECOND } from "./time.ts";

export interface Postgres {
  run(statement: Sql): Promise<void>;
  rows<Row>(row: z.ZodType<Row>, statement: Sql): Promise<Row[]>;
  /**
   * One transaction, taking its turn with every other in its line. Each statement sees all that
   * earlier turns wrote, so a change of projects, slots or claims cannot race. Gives the last statement's rows.
   */
  inTurn<Row>(row: z.ZodType<Row>, ...statements: Sql[]): Promise<Row[]>;
  /** The same database, in another line or with more time for bulk work. */
  with(terms: Terms): Postgres;
}

interface Terms {
  /** Scans and warming share no rows, so each has a line of its own to take turns in. */
  line?: "scans" | "warming";
  extraSeconds?: number;
  /** Every write does no harm if it runs twice, so one whose connection drops is tried again, as any read is. */
  repeatable?: boolean;
}

export const WARMING_TERMS: Terms = { line: "warming", repeatable: true };

/** Before each further try. Neon's connections drop now and then. */
const RETRY_WAITS_MS = [50, 500];

const LOCKS = { scans: "forerunner", warming: "forerunner warming" };

/** Put among the statements of `inTurn`, it lets those before it run without waiting for the turn. */
export const TURN_BEGINS = sql`select`;

// The driver's endpoint is one global function. `sslmode=disable` asks for a plain-HTTP proxy at the URL's own address.
const plainHttp = new Set<string>();
const neonEndpoint = neonConfig.fetchEndpoint;
neonConfig.fetchEndpoint = (host, port, options) => {
  if (plainHttp.has(`${host}:${port}`)) return `http://${host}:${port}/sql`;
  return typeof neonEndpoint === "string" ? neonEndpoint : neonEndpoint(host, port, options);
};

const databaseUrl = urlOf(/^postgres(ql)?$/, "postgres://user:password@host/database").refine((text) => {
  const url = new URL(text);
  return url.username && url.pathname.length > 1;
}, "must name a user and a database");

const UNDEFINED_TABLE = "42P01";

export function connectPostgres(env: Env, terms: Terms = {}): Postgres {
  const { line = "scans", extraSeconds = 0, repeatable = false } = terms;
  const { DATABASE_URL, FORERUNNER_DATABASE_SECONDS } = readConfig(env, {
    DATABASE_URL: databaseUrl,
    // Under the API's own 30 s, so that a stall is answered with a 503.
    FORERUNNER_DATABASE_SECONDS: z.coerce.number().positive().default(20),
  });
  const url = new URL(DATABASE_URL);
  if (url.searchParams.get("sslmode") === "disable") plainHttp.add(`${url.hostname}:${url.port}`);
  const client = neon(DATABASE_URL);
  const limitMs = Math.ceil((FORERUNNER_DATABASE_SECONDS + extraSeconds) * SECOND);
  const inTime = (): { fetchOptions: object } => ({ fetchOptions: { signal: AbortSignal.timeout(limitMs) } });
  const query = ({ text, values }: Sql): Promise<unknown[]> =>
    attempt(() => client.query(text, values, inTime()), repeatable || /^\s*select\b/.test(text));
  return {
    run: async (statement) => void (await query(statement)),
    rows: async (row, statement) => (await query(statement)).map((value) => row.parse(value)),
    async inTurn(row, ...statements) {
      const all = [
        // The server gives up too, or a statement that nobody waits for would keep the turn.
        sql`select set_config('statement_timeout', ${limitMs}, true)`,
        ...statements.toSpliced(
          statements.indexOf(TURN_BEGINS) + 1,
          0,
          sql`select pg_advisory_xact_lock(hashtext(${LOCKS[line]}))`,
        ),
      ];
      const transact = (): Promise<unknown[][]> =>
        client.transaction(
          all.map(({ text, values }) => client.query(text, values)),
          { isolationLevel: "ReadCommitted", ...inTime() },
        );
      const results = await attempt(transact, repeatable);
      return (results.at(-1) ?? []).map((value) => row.parse(value));
    },
    with: (changes) => connectPostgres(env, { ...terms, ...changes }),
  };
}

async function attempt<Result>(send: () => Promise<Result>, mayRepeat: boolean): Promise<Result> {
  for (const waitMs of mayRepeat ? RETRY_WAITS_MS : []) {
    try {
      return await send();
    } catch (error) {
      if (!isDropped(error)) explain(error);
      await sleep(waitMs);
    }
  }
  return send().catch(explain);
}

/** The request or its answer was lost on the way. Postgres did not refuse it, and our time for it has not run out. */
function isDropped(error: unknown): boolean {
  // `fetch` throws a TypeError when a connection fails, also in the middle of an answer.
  if (!(error instanceof NeonDbError)) return error instanceof TypeError;
  return error.sourceError instanceof TypeError || /^Server error \(HTTP status 5\d\d\)/.test(error.message);
}

function explain(error: unknown): never {
  if (!(error instanceof NeonDbError)) throw new ServiceError("Postgres", networkProblem(error));
  if (error.sourceError) throw new ServiceError("Postgres", `${networkProblem(error.sourceError)}; check DATABASE_URL`);
  const fix = error.code === UNDEFINED_TABLE ? "; run `forerunner migrate`" : "";
  throw new ServiceError("Postgres", error.message + fix, error.code);
}
