import { randomUUID } from "node:crypto";
import { AsyncChdb, type ChdbResult } from "chdb-wasm";
import { identifier, literal } from "../../runtime/clickhouse-sql.ts";
import { compileSparingly } from "./wasm.ts";

/** A longer text kills the engine. */
const MAX_SQL_BYTES = 8_000_000;

/**
 * The engine's count of its own 2 GB drifts upwards from query to query, so the limit is left to the allocator. Its
 * file system has no hard links, which a mutation would use.
 */
export const ENGINE_CONFIG = new Set([
  "<max_server_memory_usage_to_ram_ratio>1000000</max_server_memory_usage_to_ram_ratio>",
  "<merge_tree><always_use_copy_instead_of_hardlinks>1</always_use_copy_instead_of_hardlinks></merge_tree>",
]);

let engine: Promise<AsyncChdb> | undefined;

/** One engine per process, since it takes seconds and over a gigabyte. The threaded bundle is the one with MergeTree. */
function boot(): Promise<AsyncChdb> {
  if (!engine) compileSparingly();
  engine ??= AsyncChdb.create({ moduleUrl: new URL("chdb.mjs", import.meta.resolve("chdb-wasm")).href }).then(
    async (db) => {
      await db.putFile(
        "/config.xml",
        new TextEncoder().encode(`<clickhouse>${[...ENGINE_CONFIG].join("")}</clickhouse>`),
      );
      // The tables live as long as one connection does.
      await db.connect("/data");
      return db;
    },
  );
  return engine;
}

export interface Execution {
  database?: string;
  settings?: [name: string, value: string][];
  format?: string;
  /** The only role to have in force, if the engine has been configured with some. */
  role?: string;
}

/** For a load that may span years of monthly partitions. */
export const ANY_PARTITIONS: Execution["settings"] = [["max_partitions_per_insert_block", "0"]];

async function inSession<Result>(
  sql: string,
  { database, role, settings = [] }: Execution,
  run: (session: Awaited<ReturnType<AsyncChdb["connect"]>>) => Promise<Result>,
): Promise<Result> {
  if (Buffer.byteLength(sql) > MAX_SQL_BYTES)
    throw new Error("Code: 62. DB::Exception: Max query size exceeded. (SYNTAX_ERROR)");
  const session = await (await boot()).connect("/data");
  try {
    if (database) await session.query(`USE ${identifier(database)}`);
    if (role) await session.query(`SET ROLE ${identifier(role)}`);
    // As in a user's profile, `readonly` is in force before the rest are set.
    const groups = Object.groupBy(settings, ([name]) => (name === "readonly" ? "first" : "rest"));
    for (const group of [groups.first, groups.rest]) {
      if (group)
        await session.query(`SET ${group.map(([name, value]) => `${identifier(name)} = ${literal(value)}`).join()}`);
    }
    return await run(session);
  } finally {
    await session.close();
  }
}

/** Runs a statement in a session of its own. */
export function execute(sql: string, execution: Execution = {}): Promise<ChdbResult> {
  return inSession(sql, execution, (session) => session.query(sql, execution.format ?? "TabSeparated"));
}

/** Takes a SELECT's rows out block by block, so that a large answer needs none of the engine's memory. It gives no statistics. */
export function eachBlock(sql: string, execution: Execution, take: (block: Uint8Array) => unknown): Promise<void> {
  return inSession(sql, execution, async (session) => {
    for await (const { data } of session.queryStream(sql, execution.format)) await take(data);
  });
}

/** `insert` is `INSERT INTO table`, with or without columns. The data goes through a file, which has no size limit. */
export async function insertData(
  insert: string,
  format: string,
  data: Uint8Array,
  execution: Execution,
): Promise<ChdbResult> {
  const path = `/uploads/${randomUUID()}`;
  const db = await boot();
  await db.putFile(path, new Uint8Array(data));
  try {
    return await execute(`${insert} FROM INFILE '${path}' FORMAT ${format}`, execution);
  } finally {
    await db.putFile(path, new Uint8Array());
  }
}
