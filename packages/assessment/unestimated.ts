import { isError } from "../runtime/clickhouse-errors.ts";
import { messageOf } from "../runtime/errors.ts";

/** Why scans, or warming, have no estimate. */
export interface Unestimated {
  reason: string;
  /** A read failed that should have worked, so the command fails too. */
  isFailure?: boolean;
}

/** Someone who uses only scans or only warming need not have the other's table, or be allowed to read it while it is off. */
export function unreadable(source: "The events" | "The query log", error: unknown, isOn: boolean): Unestimated {
  const isMissingTable = isError(error, "UNKNOWN_TABLE", "CANNOT_EXTRACT_TABLE_STRUCTURE");
  return {
    reason: `${source} could not be read. ${messageOf(error)}`,
    isFailure: !isMissingTable && (isOn || !isError(error, "ACCESS_DENIED")),
  };
}
