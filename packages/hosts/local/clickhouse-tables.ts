// The two tables that stand in for the operator's: events, and the query log with the real one's column types.
import pMap from "p-map";
import { inBatches } from "../../runtime/batches.ts";
import { ANY_PARTITIONS, execute, insertData } from "./clickhouse-engine.ts";

export type EventRow = [project: string, epochMs: number, name: string];
/** Unless it says otherwise, it is a finished, initial SELECT. */
export interface LogRow {
  id: string;
  /** In epoch milliseconds. */
  time: number;
  comment?: string;
  /** Its duration, or 0 if that is unknown. */
  ms?: number;
  type?: string;
  isInitial?: boolean;
  kind?: string;
  fromQueryCache?: boolean;
  /** Those of `UNTAGGED_COLUMNS` that are needed, for a log with no tags. */
  untagged?: Record<string, string>;
}

const UNTAGGED_COLUMNS = ["query", "user", "quota_key", "current_database"];
type Batches<Row> = Iterable<Row[]> | AsyncIterable<Row[]>;

export async function createTables(database: string, queryLog: string): Promise<void> {
  await execute(`CREATE DATABASE IF NOT EXISTS ${database}`);
  await execute(
    `CREATE TABLE IF NOT EXISTS events (team_id String, timestamp DateTime64(3, 'UTC'), event String)
    ENGINE = MergeTree ORDER BY (team_id, timestamp)`,
    { database },
  );
  await execute(
    `CREATE TABLE IF NOT EXISTS ${queryLog} (
      type Enum8('QueryStart' = 1, 'QueryFinish' = 2, 'ExceptionBeforeStart' = 3, 'ExceptionWhileProcessing' = 4),
      event_date Date DEFAULT toDate(event_time), event_time DateTime, query String, query_kind LowCardinality(String),
      is_initial_query UInt8, query_id String, log_comment String
    ) ENGINE = MergeTree PARTITION BY toYYYYMM(event_date) ORDER BY (event_date, event_time)`,
    { database },
  );
  // Added separately, since a log that an earlier release saved lacks these columns.
  await execute(
    `ALTER TABLE ${queryLog} ADD COLUMN IF NOT EXISTS query_duration_ms UInt64,
      ADD COLUMN IF NOT EXISTS query_cache_usage Enum8('Unknown' = 0, 'None' = 1, 'Write' = 2, 'Read' = 3),
      ${UNTAGGED_COLUMNS.map((column) => `ADD COLUMN IF NOT EXISTS ${column} String`).join(", ")}`,
    { database },
  );
}

/** Inserts some 16 MB at a time, each while the next is being read. */
async function insert<Row>(
  database: string,
  into: string,
  batches: Batches<Row>,
  line: (row: Row) => unknown[],
): Promise<void> {
  async function* texts(): AsyncGenerator<string> {
    for await (const batch of batches) if (batch.length) yield JSON.stringify(batch.map(line)).slice(1, -1);
  }
  await pMap(
    inBatches(texts(), { bytes: 16_000_000, size: (text) => text.length }),
    (chunk) =>
      insertData(`INSERT INTO ${into}`, "JSONCompactEachRow", Buffer.from(chunk.join("\n")), {
        database,
        settings: ANY_PARTITIONS,
      }),
    { concurrency: 2 },
  );
}

export function insertEvents(database: string, batches: Batches<EventRow>): Promise<void> {
  return insert(database, "events", batches, (row) => row);
}

export function insertLog(database: string, table: string, batches: Batches<LogRow>): Promise<void> {
  const columns = `(query_id, event_time, type, is_initial_query, query_kind, log_comment, query_duration_ms, query_cache_usage, ${UNTAGGED_COLUMNS.join(", ")})`;
  return insert(database, `${table} ${columns}`, batches, (row) => [
    row.id,
    Math.floor(row.time / 1000),
    row.type ?? "QueryFinish",
    row.isInitial ?? true,
    row.kind ?? "Select",
    row.comment ?? "",
    row.ms ?? 0,
    row.fromQueryCache ? "Read" : "None",
    ...UNTAGGED_COLUMNS.map((column) => row.untagged?.[column] ?? ""),
  ]);
}

export async function emptyTables(database: string, ...tables: string[]): Promise<void> {
  for (const table of tables) await execute(`TRUNCATE TABLE IF EXISTS ${table}`, { database });
}

/** The engine outlives a stack, and the next one in this process must not find its rows. */
export async function dropTables(database: string, queryLog: string): Promise<void> {
  await execute(`DROP TABLE IF EXISTS ${queryLog}`, { database });
  await execute(`DROP DATABASE ${database}`);
}
