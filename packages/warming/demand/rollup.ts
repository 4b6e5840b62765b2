// The rollup keeps one row per hour, so an hour is there whole or not at all, and writing it twice changes nothing.
// A row has the hour's counts by variant id, and the text of each variant that no recent row has.
import * as z from "zod";
import { identifier } from "../../runtime/clickhouse.ts";
import { wholeNumber } from "../../runtime/json.ts";
import { epochSeconds, floorTo, HOUR, MINUTE, plus, SECOND } from "../../runtime/time.ts";
import { MAX_LOOKBACK_DAYS } from "../settings.ts";
import { inSpans, LOG_SCAN_SETTINGS, loggedVariants, type QueryLog, type Span } from "./query-log.ts";

export const ROLLUP_TABLE = "forerunner_demand";
export const STEP_HOURS = 6;
const SEAL_DELAY = 15 * MINUTE;
/** A variant's text is in its hour's row, or in one at most this much older. */
const TEXT_REACH_DAYS = 14;

export async function createRollup({ clickhouse, cluster }: QueryLog): Promise<void> {
  const { engine } = await clickhouse.one(z.object({ engine: z.string() }), {
    sql: "SELECT engine FROM system.databases WHERE name = currentDatabase()",
    seconds: 10,
  });
  // Such a database (ClickHouse Cloud's, for one) replicates tables itself. Elsewhere every node of the cluster,
  // whatever its shard, keeps a replica of the one table, so any node can answer.
  const managed = ["Replicated", "Shared"].includes(engine);
  const replicas = `('/clickhouse/tables/{database}/${ROLLUP_TABLE}', '{shard}-{replica}')`;
  await clickhouse.run({
    sql: `
      CREATE TABLE IF NOT EXISTS ${ROLLUP_TABLE} ${cluster && !managed ? `ON CLUSTER ${identifier(cluster)}` : ""} (
        scope LowCardinality(String),
        hour UInt32,
        written_at DateTime DEFAULT now(),
        variant_ids Array(UInt64),
        run_counts Array(UInt32),
        last_seconds Array(UInt16),
        text_ids Array(UInt64),
        text_projects Array(String),
        texts Array(String) CODEC(ZSTD)
      )
      ENGINE = ${managed ? "ReplicatedMergeTree" : cluster ? `ReplicatedMergeTree${replicas}` : "MergeTree"}
      ORDER BY (scope, hour)
      TTL written_at + INTERVAL ${MAX_LOOKBACK_DAYS + TEXT_REACH_DAYS + 1} DAY
      SETTINGS index_granularity = 24`,
    seconds: 180,
  });
}

/** The start of each hour that the rollup holds from `from` on, in epoch seconds. Undefined with no rollup. */
export async function rolledHours(log: QueryLog, from: number): Promise<Set<number> | undefined> {
  if (log.rollup === "off") return undefined;
  const { tables } = await log.clickhouse.one(z.object({ tables: wholeNumber }), {
    sql: `SELECT count() AS tables FROM system.tables WHERE database = currentDatabase() AND name = '${ROLLUP_TABLE}'`,
    seconds: 10,
  });
  if (!tables) return undefined;
  const { hours } = await log.clickhouse.one(z.object({ hours: z.array(wholeNumber) }), {
    sql: `SELECT groupUniqArray(hour) AS hours FROM ${ROLLUP_TABLE} WHERE scope = {scope:String} AND hour >= {from:UInt32}`,
    params: { scope: log.scope, from },
    seconds: 10,
  });
  return new Set(hours);
}

/** The start of each sealed hour from `from` on: the log is taken to hold all of such an hour. */
export function sealedHours(from: number, now: Date): number[] {
  const until = epochSeconds(floorTo(plus(now, -SEAL_DELAY), HOUR));
  return Array.from({ length: (until - from) / 3600 }, (_, index) => from + index * 3600);
}

/** Joins rising hours into unbroken spans of at most `maxHours`. */
export function spansOf(hours: number[], maxHours = Infinity): Span[] {
  const spans: Span[] = [];
  for (const hour of hours) {
    const last = spans.at(-1);
    if (last?.[1] === hour - 1 && hour - last[0] < maxHours * 3600) last[1] += 3600;
    else spans.push([hour, hour + 3599]);
  }
  return spans;
}

/**
 * Writes the sealed hours since `from` that are missing, oldest first, a few in each statement. It does nothing
 * unless `minHours` are waiting, and starts no step once half of `budgetMs` is spent.
 */
export async function roll(
  log: QueryLog,
  from: number,
  now: Date,
  limits: { minHours: number; budgetMs: number },
): Promise<void> {
  const held = log.rollup === "on" && (await rolledHours(log, from));
  if (!held) return;
  const missing = sealedHours(from, now).filter((hour) => !held.has(hour));
  if (missing.length < limits.minHours) return;

  const stopAt = performance.now() + limits.budgetMs / 2;
  for (const [start, last] of spansOf(missing, STEP_HOURS)) {
    if (performance.now() < stopAt) await rollStep(log, start, last + 1, Math.ceil(limits.budgetMs / 2 / SECOND));
  }
}

async function rollStep(log: QueryLog, start: number, end: number, seconds: number): Promise<void> {
  await log.clickhouse.run({
    sql: `
      INSERT INTO ${ROLLUP_TABLE} (scope, hour, variant_ids, run_counts, last_seconds, text_ids, text_projects, texts)
      SELECT {scope:String}, bucket, counts.1, counts.2, counts.3, new_texts.1, new_texts.2, new_texts.3
      FROM (
        SELECT bucket,
          groupArrayIf((id, toUInt32(runs), toUInt16(last_run - bucket)), runs > 0) AS counts,
          groupArrayIf((id, project_id, variant), needs_text) AS new_texts
        FROM (
          SELECT bucket, project_id, variant, runs, last_run, sipHash64(project_id, variant) AS id,
            bucket = min(bucket) OVER (PARTITION BY id) AND id NOT IN (
              SELECT arrayJoin(text_ids) FROM ${ROLLUP_TABLE}
              WHERE scope = {scope:String} AND hour >= {texts_from:UInt32} AND hour < {start:UInt32}
            ) AS needs_text
          FROM (${loggedVariants(log, "toUInt32(intDiv(time, 3600) * 3600)", [[start, end - 1]])})
          UNION ALL
          -- An hour with no runs gets its row too.
          SELECT arrayJoin(range({start:UInt32}, {end:UInt32}, 3600)), '', '', 0, 0, 0, 0
        )
        GROUP BY bucket
      )
      -- In order, so that an interrupted insert leaves no hour without the earlier one that has its texts.
      ORDER BY bucket`,
    params: {
      scope: log.scope,
      prefix: log.prefix,
      start,
      end,
      texts_from: end - TEXT_REACH_DAYS * 86_400,
    },
    seconds,
    settings: { ...LOG_SCAN_SETTINGS, max_insert_threads: "1", wait_end_of_query: 1 },
  });
}

/**
 * The same rows as `loggedVariants`, for spans of whole hours in rising order. It takes the parameter `scope`, and
 * throws if this replica lacks an hour or a text, which would otherwise read as less demand.
 */
export function rolledVariants(bucket: string, spans: Span[]): string {
  const rowsIn = (some: Span[]): string => `${ROLLUP_TABLE} WHERE scope = {scope:String} AND ${inSpans("hour", some)}`;
  const withTexts = spans.map(([from, to]): Span => [from - TEXT_REACH_DAYS * 86_400, to]);
  const hours = spans.reduce((sum, [from, to]) => sum + (to + 1 - from) / 3600, 0);
  return `
    SELECT bucket, project_id, variant, runs, last_run
    FROM (
      SELECT ${bucket} AS bucket, id, toUInt64(sum(run_count)) AS runs, toUInt32(max(time)) AS last_run
      FROM (
        SELECT id, run_count, hour + last_second AS time
        FROM (
          SELECT hour, variant_ids, run_counts, last_seconds FROM ${rowsIn(spans)}
          ORDER BY hour, written_at DESC LIMIT 1 BY hour
        )
        ARRAY JOIN variant_ids AS id, run_counts AS run_count, last_seconds AS last_second
      )
      GROUP BY bucket, id
    ) AS counts
    LEFT ANY JOIN (
      SELECT id, project_id, variant
      FROM (SELECT text_ids, text_projects, texts FROM ${rowsIn(withTexts)})
      ARRAY JOIN text_ids AS id, text_projects AS project_id, texts AS variant
    ) AS known USING id
    WHERE NOT throwIf(ifNull(variant, '') = '' OR ${hours} !=
      (SELECT uniqExact(hour) FROM ${rowsIn(spans)}), 'the rollup is incomplete')`;
}
