// ClickHouse's errors: telling them apart, and what a user is told of each.

import { ClickHouseError } from "@clickhouse/client";
import { networkProblem, OverLimitError, ServiceError } from "./errors.ts";

/** The oldest release that has every setting and function that we use. */
export const LEAST_VERSION = "24.3";

/** The errors that we treat in a way of their own, by ClickHouse's names for them. */
export const ERROR_CODES = {
  UNEXPECTED_END_OF_FILE: "3",
  ATTEMPT_TO_READ_AFTER_EOF: "32",
  UNKNOWN_TABLE: "60",
  TOO_MANY_ROWS: "158",
  TIMEOUT_EXCEEDED: "159",
  READONLY: "164",
  DNS_ERROR: "198",
  SOCKET_TIMEOUT: "209",
  NETWORK_ERROR: "210",
  MEMORY_LIMIT_EXCEEDED: "241",
  ALL_CONNECTION_TRIES_FAILED: "279",
  REPLICA_IS_NOT_IN_QUORUM: "289",
  ALL_REPLICAS_ARE_STALE: "369",
  QUERY_WAS_CANCELLED: "394",
  TOO_MANY_ROWS_OR_BYTES: "396",
  SETTING_CONSTRAINT_VIOLATION: "452",
  ACCESS_DENIED: "497",
  NO_REMOTE_SHARD_AVAILABLE: "519",
  CANNOT_EXTRACT_TABLE_STRUCTURE: "636",
  KEEPER_EXCEPTION: "999",
};

export function isError(error: unknown, ...names: (keyof typeof ERROR_CODES)[]): boolean {
  return error instanceof ServiceError && names.some((name) => ERROR_CODES[name] === error.code);
}

/** True for a lost connection, a node that comes or goes, or a replica that lags. A retry would hit a time or memory limit again. */
export function mayPassOnRetry(error: unknown): boolean {
  if (error instanceof ServiceError && error.code === undefined) return true;
  return isError(
    error,
    "UNEXPECTED_END_OF_FILE",
    "ATTEMPT_TO_READ_AFTER_EOF",
    "DNS_ERROR",
    "SOCKET_TIMEOUT",
    "NETWORK_ERROR",
    "ALL_CONNECTION_TRIES_FAILED",
    "REPLICA_IS_NOT_IN_QUORUM",
    "ALL_REPLICAS_ARE_STALE",
    "QUERY_WAS_CANCELLED",
    "NO_REMOTE_SHARD_AVAILABLE",
    "KEEPER_EXCEPTION",
  );
}

const FIXES: Record<string, string> = {
  READONLY: "the user must be allowed to set limits: ALTER USER … SETTINGS readonly = 2",
  CANNOT_ALLOCATE_MEMORY: "the server is out of memory (the embedded one has 2 GB)",
  AUTHENTICATION_FAILED: "check the user and password in CLICKHOUSE_URL",
  ACCESS_DENIED: "the user lacks a grant; `forerunner doctor` says which",
  UNKNOWN_DATABASE: "check the database in CLICKHOUSE_URL, EVENTS_TABLE and QUERY_LOG_TABLE",
  UNKNOWN_TABLE: "check EVENTS_TABLE and QUERY_LOG_TABLE",
  CANNOT_EXTRACT_TABLE_STRUCTURE:
    "the user sees no such log; check QUERY_LOG_TABLE and its grant. Some packages, such as Bitnami's, switch the log off; the server's configuration then needs a <query_log> section",
  ALL_CONNECTION_TRIES_FAILED:
    "a node of the cluster did not answer. On ClickHouse Cloud that happens while it scales; try again in a few minutes",
  UNKNOWN_IDENTIFIER:
    "a table lacks a column; `forerunner doctor` says which. For events, check EVENTS_PROJECT_COLUMN, EVENTS_TIME_COLUMN and EVENTS_NAME_COLUMN",
  UNKNOWN_SETTING: `Forerunner needs ClickHouse ${LEAST_VERSION} or later`,
  UNKNOWN_FUNCTION: `Forerunner needs ClickHouse ${LEAST_VERSION} or later`,
  TYPE_MISMATCH: "a project's id does not fit the type of the project column",
  CANNOT_PARSE_UUID: "a project's id is not a UUID, as the project column is",
};

function fixFor({ code, type = "", message }: ClickHouseError): string | undefined {
  if (code !== ERROR_CODES.SETTING_CONSTRAINT_VIOLATION) return FIXES[type];
  // The server says "Setting NAME shouldn't be greater than …", "… less than …" or "… should not be changed".
  const setting = /^Setting (\w+) should/.exec(message)?.[1] ?? "one of its settings";
  return `the user or its settings profile has a MIN, MAX or CONST constraint that forbids our value for ${setting}. Remove that constraint for Forerunner's user`;
}

const OVER_LIMIT = [ERROR_CODES.TIMEOUT_EXCEEDED, ERROR_CODES.MEMORY_LIMIT_EXCEEDED];

/** The server's own message can quote tenants' data, so only its code and name are passed on. */
export function explain(error: unknown): never {
  if (error instanceof ServiceError) throw error;
  if (!(error instanceof ClickHouseError)) {
    throw new ServiceError("ClickHouse", `${networkProblem(error)}; check CLICKHOUSE_URL and the server`);
  }
  const fix = fixFor(error);
  const Failure = OVER_LIMIT.includes(error.code) ? OverLimitError : ServiceError;
  throw new Failure("ClickHouse", `error ${error.code} (${error.type})${fix ? `; ${fix}` : ""}`, error.code);
}
