import { ServiceError } from "../../runtime/errors.ts";
import { DAY, epochSeconds, floorTo, HOUR, plus } from "../../runtime/time.ts";
import { LOG_SCAN_SETTINGS, loggedVariants, type QueryLog, SHAPE_ID } from "../demand/query-log.ts";
import { rolledHours, rolledVariants, sealedHours, spansOf } from "../demand/rollup.ts";
import type { WarmingSettings } from "../settings.ts";
import { type Shape, shape } from "./shape.ts";

export const MAX_SCAN_SECONDS = 780;

/** Where a lookback starts, in epoch seconds. */
export function lookbackStart(days: number, now: Date): number {
  return epochSeconds(plus(floorTo(now, HOUR), -days * DAY));
}

/** The rows of `loggedVariants` for a lookback: from the rollup for the hours that it holds, and the rest from the log. */
export async function variantsSince(
  log: QueryLog,
  days: number,
  now: Date,
  bucket: string,
): Promise<{ sql: string; params: Record<string, unknown> }> {
  const from = lookbackStart(days, now);
  const held = await rolledHours(log, from);
  const sealed = sealedHours(from, now);
  const { rolled, missing = [] } = Object.groupBy(sealed, (hour) => (held?.has(hour) ? "rolled" : "missing"));
  const logged = loggedVariants(log, bucket, [...spansOf(missing), [from + sealed.length * 3600, epochSeconds(now)]]);
  const params = { prefix: log.prefix, scope: log.scope };
  if (!rolled) return { sql: logged, params };
  return {
    sql: `
      SELECT bucket, project_id, variant, sum(part.runs) AS runs, max(part.last_run) AS last_run
      FROM (${logged} UNION ALL ${rolledVariants(bucket, spansOf(rolled))}) AS part GROUP BY bucket, project_id, variant`,
    params,
  };
}

/** The order of a selection. */
export const BY_DEMAND = "demand DESC, project_id, shape_id";

/** The selection, project by project. It throws unless the whole of it arrived. */
export async function* scanSelection(
  log: QueryLog,
  settings: WarmingSettings,
  now: Date,
  seconds: number,
): AsyncGenerator<Shape> {
  const variants = await variantsSince(log, settings.WEB_ANALYTICS_WARMING_DAYS, now, "0");
  const rows = log.clickhouse.stream(shape, {
    sql: `
      SELECT * FROM (
        SELECT project_id, shape_id, row_number() OVER (ORDER BY ${BY_DEMAND}) AS rank, demand, query
        FROM (
          SELECT project_id, ${SHAPE_ID} AS shape_id, sum(runs) AS demand,
            argMax(variant, (runs, last_run, cityHash64(variant))) AS query
          FROM (${variants.sql})
          GROUP BY project_id, shape_id
          HAVING demand >= {min_demand:UInt32}
          ORDER BY ${BY_DEMAND}
          LIMIT {per_project:UInt32} BY project_id
          LIMIT {max_shapes:UInt32}
        )
        UNION ALL
        -- The end mark, which an answer that was cut short lacks.
        SELECT '', '', 0, 0, ''
      )
      ORDER BY rank = 0, project_id, rank`,
    params: {
      ...variants.params,
      min_demand: settings.WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT,
      per_project: settings.WEB_ANALYTICS_WARMING_MAX_SHAPES_PER_PROJECT,
      max_shapes: settings.WEB_ANALYTICS_WARMING_MAX_SHAPES,
    },
    seconds,
    settings: LOG_SCAN_SETTINGS,
  });
  let whole = false;
  for await (const row of rows) {
    whole = row.rank === 0;
    if (!whole) yield row;
  }
  if (!whole) throw new ServiceError("ClickHouse", "the selection's answer was cut short");
}
