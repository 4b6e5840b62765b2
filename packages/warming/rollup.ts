// The rollup keeps one row per hour, so an hour is there whole or not at all, and writing it twice changes nothing.
// A row has the hour's counts by variant id, and the text of each variant that no recent row has.
import * as z from "zod";
import { identifier } from "../runtime/clickhouse.ts";
import { MAX_LOOKBACK_DAYS } from "../runtime/settings.ts";
import { wholeNumber } from "../runtime/text.ts";
import { epochSeconds, floorTo, HOUR, MINUTE, plus, SECOND } from "../runtime/time.ts";
import { LOG_SCAN_SETTINGS, loggedVariants, type QueryLog } from "./query-log.ts";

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

/** The end of the last hour that is sealed: the log is taken to hold all of it. */
export function sealedUntil(now: Date): number {
  return epochSeconds(floorTo(plus(now, -SEAL_DELAY), HOUR));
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
  const missing: number[] = [];
  for (let hour = from; hour < sealedUntil(now); hour += 3600) if (!held.has(hour)) missing.push(hour);
  if (missing.length < limits.minHours) return;

  const stopAt = performance.now() + limits.budgetMs / 2;
  for (let [first] = missing; first !== undefined && performance.now() < stopAt; [first] = missing) {
    const start = first;
    const hours = missing.slice(0, STEP_HOURS).filter((hour, index) => hour === start + index * 3600).length;
    await rollStep(log, start, hours, Math.ceil(limits.budgetMs / 2 / SECOND));
    missing.splice(0, hours);
  }
}

async function rollStep(log: QueryLog, start: number, hours: number, seconds: number): Promise<void> {
  const end = start + hours * 3600;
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
              WHERE scope = {scope:String} AND hour >= {texts_from:UInt32} AND hour < {log_from:UInt32}
            ) AS needs_text
          FROM (${loggedVariants(log, "toUInt32(intDiv(time, 3600) * 3600)")})
          UNION ALL
          -- An hour with no runs gets its row too.
          SELECT arrayJoin(range({log_from:UInt32}, {log_to:UInt32}, 3600)), '', '', 0, 0, 0, 0
        )
        GROUP BY bucket
      )
      -- In order, so that an interrupted insert leaves no hour without the earlier one that has its texts.
      ORDER BY bucket`,
    params: {
      scope: log.scope,
      prefix: log.prefix,
      log_from: start,
      log_to: end - 1,
      texts_from: end - TEXT_REACH_DAYS * 86_400,
    },
    seconds,
    settings: { ...LOG_SCAN_SETTINGS, max_insert_threads: "1", wait_end_of_query: 1 },
  });
}

/**
 * The same rows as `loggedVariants`, for the hours from the parameter `rollup_from` up to `log_from`. It throws if
 * this replica lacks an hour or a text, which would otherwise read as less demand.
 */
export function rolledVariants(bucket: string): string {
  const rows = `${ROLLUP_TABLE} WHERE scope = {scope:String} AND hour < {log_from:UInt32}`;
  return `
    SELECT bucket, project_id, variant, runs, last_run
    FROM (
      SELECT ${bucket} AS bucket, id, toUInt64(sum(run_count)) AS runs, toUInt32(max(time)) AS last_run
      FROM (
        SELECT id, run_count, hour + last_second AS time
        FROM (
          SELECT hour, variant_ids, run_counts, last_seconds FROM ${rows} AND hour >= {rollup_from:UInt32}
          ORDER BY hour, written_at DESC LIMIT 1 BY hour
        )
        ARRAY JOIN variant_ids AS id, run_counts AS run_count, last_seconds AS last_second
      )
      GROUP BY bucket, id
    ) AS counts
    LEFT ANY JOIN (
      SELECT id, project_id, variant
      FROM (SELECT text_ids, text_projects, texts FROM ${rows} AND hour + ${TEXT_REACH_DAYS * 86_400} >= {rollup_from:UInt32})
      ARRAY JOIN text_ids AS id, text_projects AS project_id, texts AS variant
    ) AS known USING id
    WHERE NOT throwIf(ifNull(variant, '') = '' OR ({log_from:UInt32} - {rollup_from:UInt32}) / 3600 !=
      (SELECT uniqExact(hour) FROM ${rows} AND hour >= {rollup_from:UInt32}), 'the rollup is incomplete')`;
}
