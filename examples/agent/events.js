// What the model is told about a project. Change the table and the columns to match yours.
import { ClickHouseLogLevel, createClient } from "@clickhouse/client";
import { config } from "./config.js";

const clickhouse = createClient({
  url: config.CLICKHOUSE_URL,
  request_timeout: 40_000,
  log: { level: ClickHouseLogLevel.OFF },
});

// The limits bound both the read and the prompt, whatever a tenant sends.
const SUMMARY = `
  SELECT name, toUInt32(count()) AS events, toUInt32(uniqExact(day)) AS active_days, max(day) AS last_day
  FROM (
    SELECT leftUTF8(event, 100) AS name, toDate(timestamp, 'UTC') AS day
    FROM events
    WHERE team_id IN {ids:Array(String)} AND timestamp BETWEEN now64() - toIntervalDay({days:UInt32}) AND now64()
    LIMIT 1000000
  )
  GROUP BY name
  ORDER BY events DESC, name
  LIMIT 200`;

/** The project's most frequent event names, each with its counts. */
export async function summarizeEvents(scan) {
  const result = await clickhouse.query({
    query: SUMMARY,
    query_params: { ids: scan.environment_ids, days: scan.activity_window_days },
    format: "JSONEachRow",
    clickhouse_settings: { max_execution_time: 30, wait_end_of_query: 1 },
  });
  return result.json();
}
