// A connection can close cleanly in the middle of a streamed answer, which would then read as less demand. So each such
// statement ends on a row with no project, and an answer that lacks this end mark is refused.

import type * as z from "zod";
import type { ClickHouse, Statement } from "../../runtime/clickhouse.ts";
import { ServiceError } from "../../runtime/errors.ts";
import { LOG_READ_SETTINGS } from "./query-log.ts";

export interface ProjectsStatement extends Omit<Statement, "settings"> {
  /** It stands in a comment in the statement, so that operators and tests can tell our reads apart. */
  name: string;
  /** For the end mark: an empty value for each column after the first, which must be `project_id`. */
  empty: string;
  orderBy?: string[];
}

/** The rows of a read of the log. It throws unless all of them arrived. */
export async function* streamWhole<Row extends { project_id: string }>(
  clickhouse: ClickHouse,
  row: z.ZodType<Row>,
  { name, sql, empty, orderBy = [], ...statement }: ProjectsStatement,
): AsyncGenerator<Row> {
  const rows = clickhouse.stream(row, {
    ...statement,
    sql: `SELECT /* forerunner: ${name} */ * FROM (${sql} UNION ALL SELECT '', ${empty}) ORDER BY ${["project_id = ''", ...orderBy].join(", ")}`,
    settings: LOG_READ_SETTINGS,
  });
  let isAtEnd = false;
  for await (const found of rows) {
    isAtEnd = found.project_id === "";
    if (!isAtEnd) yield found;
  }
  if (!isAtEnd) throw new ServiceError("ClickHouse", "the answer was cut short");
}
