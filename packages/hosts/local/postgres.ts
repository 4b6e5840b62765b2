import { existsSync, openAsBlob } from "node:fs";
import { messages as Backend, PGlite, protocol } from "@electric-sql/pglite";
import type { Front } from "./front.ts";
import { compileSparingly } from "./wasm.ts";

const { serialize } = protocol;

interface Statement {
  query: string;
  params: unknown[];
}

interface Result {
  fields: object[];
  rows: unknown[];
}

/** Runs statements in one transaction. Parameters and values are Postgres's own text. */
export interface PostgresEngine {
  transact(statements: Statement[]): Promise<Result[]>;
  close(): Promise<void>;
}

/** `npm install` makes this. Without it, Postgres initialises itself, which takes two seconds longer. */
const EMPTY_POSTGRES = new URL(import.meta.resolve("#empty-postgres"));

const BEGIN: Statement = { query: "begin", params: [] };
const COMMIT: Statement = { query: "commit", params: [] };

/** One call of the engine for a whole transaction, where PGlite's own `query` makes six for each statement. */
function pipeline(statements: Statement[]): Uint8Array {
  const steps = statements.flatMap(({ query, params }) => [
    serialize.parse({ text: query }),
    serialize.bind({ values: params as (string | null)[] }),
    serialize.describe({ type: "P" }),
    serialize.execute(),
  ]);
  return Buffer.concat([...steps, serialize.sync()]);
}

function resultsIn(messages: Backend.BackendMessage[]): Result[] {
  const results: Result[] = [];
  let result: Result = { fields: [], rows: [] };
  for (const message of messages) {
    if (message.name === "bindComplete") {
      result = { fields: [], rows: [] };
      results.push(result);
    }
    if (message instanceof Backend.RowDescriptionMessage) result.fields = message.fields;
    if (message instanceof Backend.DataRowMessage) result.rows.push(message.fields);
  }
  return results;
}

export async function embeddedPostgres(dataDir?: string): Promise<PostgresEngine> {
  compileSparingly();
  const isNew = dataDir === undefined || !existsSync(dataDir);
  const loadDataDir = isNew && existsSync(EMPTY_POSTGRES) ? await openAsBlob(EMPTY_POSTGRES) : undefined;
  const db = await PGlite.create({ dataDir, loadDataDir });
  return {
    transact: (statements) =>
      db.runExclusive(async () => {
        try {
          const { messages } = await db.execProtocol(pipeline([BEGIN, ...statements, COMMIT]));
          return resultsIn(messages).slice(1, -1);
        } catch (error) {
          await db.execProtocol(serialize.query("rollback"));
          throw error;
        }
      }),
    close: () => db.close(),
  };
}

/** Neon's SQL-over-HTTP. */
export function postgresFront(engine: PostgresEngine, password: string): Front {
  return async (request) => {
    if (URL.parse(request.headers.get("neon-connection-string") ?? "")?.password !== password) {
      return Response.json({ message: "password authentication failed", code: "28P01" }, { status: 400 });
    }
    try {
      const body = await request.json();
      const results = await engine.transact(body.queries ?? [body]);
      const answers = results.map(({ fields, rows }) => ({ fields, rows, rowCount: rows.length }));
      return Response.json(body.queries ? { results: answers } : answers[0]);
    } catch (error) {
      const { message, code, detail } = error as Record<string, string>;
      return Response.json({ message, code, detail }, { status: 400 });
    }
  };
}
