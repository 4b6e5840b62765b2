import { NeonDbError, neon, neonConfig } from "@neondatabase/serverless";
import sql, { type Sql } from "sql-template-tag";
import type { z } from "zod";
import { type Env, readConfig, urlOf } from "./config.ts";
import { networkProblem, ServiceError } from "./errors.ts";

export interface Postgres {
  run(statement: Sql): Promise<void>;
  rows<Row>(row: z.ZodType<Row>, statement: Sql): Promise<Row[]>;
  /**
   * One transaction, taking its turn with every other in its line. Each statement sees all that
   * earlier turns wrote, so a change of projects, slots or claims cannot race. Gives the last statement's rows.
   */
  inTurn<Row>(row: z.ZodType<Row>, ...statements: Sql[]): Promise<Row[]>;
}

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

/** Scans and warming share no rows, so each has a line of its own to take turns in. */
export function connectPostgres(env: Env, line: "forerunner" | "forerunner warming" = "forerunner"): Postgres {
  const { DATABASE_URL } = readConfig(env, { DATABASE_URL: databaseUrl });
  const url = new URL(DATABASE_URL);
  if (url.searchParams.get("sslmode") === "disable") plainHttp.add(`${url.hostname}:${url.port}`);
  const client = neon(DATABASE_URL);
  const query = ({ text, values }: Sql) => client.query(text, values);
  return {
    run: async (statement) => void (await query(statement).catch(explain)),
    rows: async (row, statement) => (await query(statement).catch(explain)).map((value) => row.parse(value)),
    async inTurn(row, ...statements) {
      const results = await client
        .transaction([sql`select pg_advisory_xact_lock(hashtext(${line}))`, ...statements].map(query), {
          isolationLevel: "ReadCommitted",
        })
        .catch(explain);
      return (results.at(-1) ?? []).map((value) => row.parse(value));
    },
  };
}

function explain(error: unknown): never {
  if (!(error instanceof NeonDbError)) throw new ServiceError("Postgres", networkProblem(error));
  if (error.sourceError) throw new ServiceError("Postgres", `${networkProblem(error.sourceError)}; check DATABASE_URL`);
  const fix = error.code === UNDEFINED_TABLE ? "; run `forerunner migrate`" : "";
  throw new ServiceError("Postgres", error.message + fix, error.code);
}
