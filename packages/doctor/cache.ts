// What the log shows of the application's cache, and whether the server lets it show hits.

import * as z from "zod";
import { messageOf } from "../runtime/errors.ts";
import type { Postgres } from "../runtime/postgres.ts";
import { epochSeconds } from "../runtime/time.ts";
import { describeTtls, isDisputed } from "../warming/forecast/ttl/describe.ts";
import { readTtls } from "../warming/forecast/ttl/ttls.ts";
import { LOG_READ_SETTINGS } from "../warming/ingest/query-log.ts";
import type { Reader } from "../warming/ingest/reader.ts";
import { loggedIn } from "../warming/ingest/requests.ts";
import { lookbackStart } from "../warming/ingest/spans.ts";
import { tagSql } from "../warming/ingest/tags.ts";
import { readTrace } from "../warming/ingest/trace.ts";
import { findCache } from "../warming/replay/find-cache.ts";
import { DEFAULT_SAVINGS_DAYS } from "../warming/replay/savings.ts";
import type { WarmingSettings } from "../warming/settings.ts";
import type { Finding } from "./finding.ts";
import { ok, warn } from "./finding.ts";

/** Reports the TTLs that the last selection stored, which warming uses. If there has been none, it reads the log. */
export async function checkCache(reader: Reader, db: Postgres, settings: WarmingSettings, now: Date): Promise<Finding> {
  let ttls = await readTtls(db, reader.profile, settings);
  if (ttls.usual.doubt === "not_read") {
    try {
      const trace = await readTrace(reader, [lookbackStart(DEFAULT_SAVINGS_DAYS, now), epochSeconds(now)], {
        seconds: 120,
      });
      ttls = findCache(trace, settings).ttls;
    } catch (error) {
      return warn(
        `the query log could not be read to find the cache's TTL. ${messageOf(error)}`,
        "Run `forerunner selection`, which allows the read more time, and then run doctor again.",
      );
    }
  }
  const detail = describeTtls(ttls);
  if (ttls.shorter_answer)
    return warn(detail, "If results really expire that soon, give that TTL in the profile's `fresh`.");
  if (!isDisputed(ttls.usual)) return ok(detail);
  const stated = {
    setting: "the setting FRESH_SECONDS, or unset it with `forerunner settings set FRESH_SECONDS=null`",
    answer: "the expiry in the application's answers",
  };
  const { from } = ttls.usual;
  return warn(
    detail,
    `If the log is right, fix ${from === "setting" || from === "answer" ? stated[from] : "the profile's `fresh`"}.`,
  );
}

const filters = z.object({ least_ms: z.number(), is_sampled: z.number() });

/**
 * Our own user shows the server's defaults, and the log shows what the application's queries were run with. Once
 * ClickHouse has decided to log a query, it overwrites `log_queries_probability` with 1, so we see only that it was set.
 */
export async function checkLogFilters(reader: Reader, now: Date): Promise<Finding> {
  const ofApplication = `
    UNION ALL
    SELECT Settings FROM ${reader.source}
    WHERE ${loggedIn([[epochSeconds(now) - 3600, epochSeconds(now)]])} AND ${tagSql(reader.profile).mayCount}`;
  const { least_ms, is_sampled } = await reader.clickhouse.one(filters, {
    sql: `
      SELECT max(toFloat64OrZero(given['log_queries_min_query_duration_ms'])) AS least_ms, max(mapContains(given, 'log_queries_probability')) AS is_sampled
      FROM (
        SELECT mapFromArrays(groupArray(name), groupArray(value)) AS given FROM system.settings WHERE changed
        ${reader.hasSettings ? ofApplication : ""}
      )`,
    seconds: 60,
    settings: LOG_READ_SETTINGS,
  });
  if (is_sampled)
    return warn(
      "log_queries_probability is set. If it is under 1, the log has only that share of the requests",
      "Remove it from the application's user. Until then, requests and savings are counted too low.",
    );
  if (least_ms > 0)
    return warn(
      `log_queries_min_query_duration_ms is ${least_ms}, so the log lacks faster queries, and with them cache hits`,
      "Set it to 0 for the application's user, if the application logs hits.",
    );
  return ok("no query is left out of the log by sampling, or for being fast");
}
