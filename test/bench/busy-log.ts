// A query log like PostHog's, which grows as the world's clock moves.
import { SECOND } from "../../packages/runtime/time.ts";
import postHog from "../../packages/warming/application/posthog.json" with { type: "json" };
import type { World } from "../support/world.ts";

/** ClickHouse's default `flush_interval_milliseconds` for its query log. */
const LATE_MS = 7.5 * SECOND;
/** The embedded engine has no room for more text at once. */
const QUERIES_AN_INSERT = 50_000;

/** The profile for a log `withDates`. */
export const DATED = { APPLICATION_JSON: JSON.stringify({ ...postHog, dates: ["dateRange.date_from"] }) };

export interface Traffic {
  /** The time from one query to the next. */
  everyMs: number;
  sqlBytes: number;
  /** The share of the queries that are asked only once. */
  oneOffs?: number;
  /** The share that are tagged as cache hits. */
  hits?: number;
  /** A range starts on a date, which moves with the day of asking. */
  withDates?: boolean;
}

/**
 * Each query has a start row and a finish row. Half are sent on to a shard, a tenth are inserts, and three in ten are Web
 * queries of 500 projects: 2,000 shapes, a few far more popular than the rest, with two date ranges each. A comment is about 1 KB.
 */
function insertion({ everyMs, sqlBytes, oneOffs = 0, hits = 0, withDates }: Traffic, first: number, count: number) {
  const dateFrom = withDates ? "toString(toDate(time) - if(h % 7 < 5, 7, 30))" : "if(h % 7 < 5, '-7d', '-30d')";
  return `
    INSERT INTO query_log (type, event_time, query, query_kind, is_initial_query, query_id, log_comment)
    WITH cityHash64(number) AS h, toUInt32(2000 * pow(h % 100003 / 100003, 3)) AS shape,
      toDateTime(toUInt32(number * ${everyMs} / 1000)) AS time
    SELECT type, time,
      concat('SELECT ', arrayStringConcat(arrayMap(n -> concat('countIf(e.properties.p', toString(cityHash64(shape, n) % 300), ' = ',
        toString(cityHash64(h, n) % 100), ')'), range(${Math.round(sqlBytes / 33)})), ', ')),
      if(h % 10 = 9, 'Insert', 'Select'), initial, toString(reinterpretAsUUID(sipHash128(h, initial))),
      concat('{"team_id":', toString(1 + shape % 500), if(sipHash64(h) % 100 < ${100 * hits}, ',"cache_hit":true', ''),
        ',"kind":"request","user_id":', toString(h % 9973), ',"query":{"kind":"',
        if(h % 10 < 3, 'WebStatsTableQuery', 'TrendsQuery'), '","dateRange":{"date_from":"', ${dateFrom}, '"},"properties":[',
        repeat(concat('{"key":"path","value":"/', toString(1000 + shape), '","type":"event"},'), 17),
        if(intHash64(h) % 100 < ${100 * oneOffs}, concat('{"key":"id","value":"', toString(h), '"}'), '{}'), ']}}')
    FROM numbers(${first}, ${count}) ARRAY JOIN if(h % 4 < 2, [1, 0], [1]) AS initial ARRAY JOIN ['QueryStart', 'QueryFinish'] AS type`;
}

/** Gives a function that writes all that a server would have written by the world's time, from `start` on. */
export function busyLog(world: World, start: number, traffic: Traffic) {
  let next = Math.ceil(start / traffic.everyMs);
  return async () => {
    const end = Math.ceil(world.ago(LATE_MS) / traffic.everyMs);
    while (next < end) {
      const count = Math.min(end - next, QUERIES_AN_INSERT);
      await world.clickhouse(insertion(traffic, next, count));
      next += count;
    }
  };
}
