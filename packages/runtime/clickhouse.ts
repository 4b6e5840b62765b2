import {
  ClickHouseLogLevel,
  type ClickHouseSettings,
  createClient,
  type Row as Line,
  parseError,
} from "@clickhouse/client";
import * as z from "zod";
import { explain, isError } from "./clickhouse-errors.ts";
import { type Env, readConfig, urlOf } from "./config.ts";
import { ConfigError, describeIssues, messageOf, ServiceError } from "./errors.ts";
import { isObject, jsonOrUndefined } from "./json.ts";
import { SECOND } from "./time.ts";
import { chunksInTime } from "./time-limit.ts";

export interface Statement {
  sql: string;
  params?: Record<string, unknown>;
  /** ClickHouse stops the statement once it has run for this long. */
  seconds: number;
  settings?: ClickHouseSettings;
}

export interface ClickHouse {
  /** Throws unless every line of the answer is such a row, so an error inside HTTP 200 is still an error. */
  stream<Row>(row: z.ZodType<Row>, statement: Statement): AsyncGenerator<Row>;
  rows<Row>(row: z.ZodType<Row>, statement: Statement): Promise<Row[]>;
  /** For a statement that always gives one row. No row is a failed read. */
  one<Row>(row: z.ZodType<Row>, statement: Statement): Promise<Row>;
  /** Asked with none of our settings, which an old server would refuse. */
  version(): Promise<string>;
}

/** The ClickHouse user's own settings could otherwise turn a limit, an outage or a cached result into an answer that looks whole. */
const WHOLE_ANSWERS: ClickHouseSettings = {
  skip_unavailable_shards: 0,
  fallback_to_stale_replicas_for_distributed_queries: 0,
  use_query_cache: 0,
  read_overflow_mode: "throw",
  read_overflow_mode_leaf: "throw",
  timeout_overflow_mode: "throw",
  timeout_overflow_mode_leaf: "throw",
  result_overflow_mode: "throw",
  group_by_overflow_mode: "throw",
  sort_overflow_mode: "throw",
  set_overflow_mode: "throw",
  join_overflow_mode: "throw",
  transfer_overflow_mode: "throw",
  limit: "0",
  offset: "0",
};

/** The ClickHouse user's own settings could otherwise change what our SQL means. */
const PLAIN_SQL: ClickHouseSettings = {
  join_use_nulls: 0,
  group_by_use_nulls: 0,
  aggregate_functions_null_for_empty: 0,
  empty_result_for_aggregation_by_empty_set: 0,
  prefer_column_name_to_alias: 0,
};

const clickHouseUrl = urlOf(/^https?$/, "https://user:password@host:8443/database");

/** An idle ClickHouse Cloud service holds the first request until it has woken, which can take minutes. */
const WAKING_SECONDS = 180;

export interface Patience {
  /** Do not wait for an idle service to wake. For a function with a short timeout, whose message SQS will deliver again. */
  isInHurry?: boolean;
}

export function connectClickHouse(env: Env, { isInHurry }: Patience = {}): ClickHouse {
  const { CLICKHOUSE_URL } = readConfig(env, { CLICKHOUSE_URL: clickHouseUrl });
  const client = createClient({
    url: CLICKHOUSE_URL,
    application: "forerunner",
    request_timeout: 900 * SECOND,
    log: { level: ClickHouseLogLevel.OFF },
  });
  // The client heeds its signal only until the headers have come, so each chunk of the answer gets the same limit.
  const limitMs = (seconds: number): number => Math.max(seconds + 5, isInHurry ? 0 : WAKING_SECONDS) * SECOND;
  const givingUp = (seconds: number): AbortSignal => AbortSignal.timeout(limitMs(seconds));
  const request = ({ sql, params, seconds, settings }: Statement) => ({
    query: sql,
    query_params: params,
    abort_signal: givingUp(seconds),
    clickhouse_settings: {
      ...WHOLE_ANSWERS,
      ...PLAIN_SQL,
      max_execution_time: seconds,
      // Load balancers close a connection that stays silent.
      ...(seconds > 60 && { send_progress_in_http_headers: 1 as const, http_headers_progress_interval_ms: "30000" }),
      ...settings,
    },
  });

  async function* stream<Row>(row: z.ZodType<Row>, statement: Statement): AsyncGenerator<Row> {
    try {
      const result = await client.query({ ...request(statement), format: "JSONEachRow" });
      for await (const lines of chunksInTime<Line[]>(result.stream(), limitMs(statement.seconds))) {
        for (const { text } of lines) yield parseLine(row, text);
      }
    } catch (error) {
      explain(error);
    }
  }

  async function version(): Promise<string> {
    const seconds = 10;
    try {
      const answer = await client.exec({
        query: "SELECT version() FORMAT TabSeparated",
        abort_signal: givingUp(seconds),
      });
      const chunks = await Array.fromAsync(chunksInTime<Buffer>(answer.stream, limitMs(seconds)));
      return Buffer.concat(chunks).toString().trim();
    } catch (error) {
      return explain(error);
    }
  }

  return {
    stream,
    rows: (row, statement) => Array.fromAsync(stream(row, statement)),
    async one(row, statement) {
      const [only, ...more] = await Array.fromAsync(stream(row, statement));
      if (only === undefined || more.length) throw new ServiceError("ClickHouse", "the answer was not one row");
      return only;
    },
    version,
  };
}

function parseLine<Row>(row: z.ZodType<Row>, text: string): Row {
  const value = jsonOrUndefined(text);
  // Some releases send an error that follows rows as one more row.
  if (!isObject(value) || typeof value.exception === "string")
    throw parseError(isObject(value) ? String(value.exception) : text);
  const parsed = row.safeParse(value);
  if (parsed.success) return parsed.data;
  const problem = `a row of the answer is not of the form that Forerunner expects (${describeIssues(parsed.error)}); check the columns' types with \`forerunner doctor\``;
  throw new ServiceError("ClickHouse", problem, "UNEXPECTED_ROW");
}

/** The name of the database that unqualified tables are in. */
export async function currentDatabase(clickhouse: ClickHouse): Promise<string> {
  const { name } = await clickhouse.one(z.object({ name: z.string() }), {
    sql: "SELECT currentDatabase() AS name",
    seconds: 10,
  });
  return name;
}

/** Throws if the user has `readonly = 1`, which forbids the limits that all our statements set. It ignores other failures. */
export async function refuseStrictReadOnly(clickhouse: ClickHouse): Promise<void> {
  await clickhouse.rows(z.unknown(), { sql: "SELECT 1", seconds: 10 }).catch((error) => {
    if (isError(error, "READONLY")) throw new ConfigError(messageOf(error));
  });
}
