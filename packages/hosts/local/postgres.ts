import { existsSync, openAsBlob } from "node:fs";
import { PGlite } from "@electric-sql/pglite";
import type { Front } from "./front.ts";
import { compileSparingly } from "./wasm.ts";

/** Runs statements in one transaction. Parameters and values are Postgres's own text. */
export interface PostgresEngine {
  transact(statements: { query: string; params: unknown[] }[]): Promise<{ fields: object[]; rows: unknown[] }[]>;
  close(): Promise<void>;
}

/** `npm install` makes this. Without it, Postgres initialises itself, which takes two seconds longer. */
const EMPTY_POSTGRES = new URL(import.meta.resolve("#empty-postgres"));

export async function embeddedPostgres(dataDir?: string): Promise<PostgresEngine> {
  compileSparingly();
  const isNew = dataDir === undefined || !existsSync(dataDir);
  const loadDataDir = isNew && existsSync(EMPTY_POSTGRES) ? await openAsBlob(EMPTY_POSTGRES) : undefined;
  const db = await PGlite.create({ dataDir, loadDataDir });
  const asText = (types: object): Record<string, (text: string) => string> =>
    Object.fromEntries(Object.keys(types).map((type) => [type, (text) => text]));
  const options = { rowMode: "array", parsers: asText(db.parsers), serializers: asText(db.serializers) } as const;
  return {
    transact: (statements) =>
      db.transaction(async (transaction) => {
        const results = [];
        for (const { query, params } of statements) results.push(await transaction.query(query, params, options));
        return results;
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
