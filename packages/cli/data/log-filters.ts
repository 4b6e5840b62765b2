// ClickHouse can be set to log only some queries. An export with the column `Settings` shows when it was.

import { asText } from "../../files/cells.ts";

/** These read a map as JSON writes it, and as ClickHouse's text formats do. */
const PROBABILITY = /["']log_queries_probability["']\s*:/;
const LEAST_MS = /["']log_queries_min_query_duration_ms["']\s*:\s*["']?([1-9]\d*)/;

/** Why the log lacks queries, if these settings of one of its rows say so. */
export function whyFiltered(settings: unknown): string | undefined {
  const text = asText(settings);
  // Any value counts: once ClickHouse has decided to log a query, it overwrites the probability with 1.
  if (PROBABILITY.test(text))
    return "its queries ran with log_queries_probability set. If that is under 1, the log is only a sample of them. Remove the setting";
  const [, leastMs] = LEAST_MS.exec(text) ?? [];
  return (
    leastMs &&
    `its queries ran with log_queries_min_query_duration_ms at ${leastMs}, so the log lacks the faster ones, and with them cache hits. Set it to 0`
  );
}
