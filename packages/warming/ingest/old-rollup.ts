// Releases up to 0.8 could keep demand in a table in the user's ClickHouse, the rollup. This merges such a table into the
// store, and never changes it.

import sql from "sql-template-tag";
import * as z from "zod";
import { connectClickHouse } from "../../runtime/clickhouse.ts";
import { literal } from "../../runtime/clickhouse-sql.ts";
import type { Env } from "../../runtime/config.ts";
import { epochSeconds } from "../../runtime/time.ts";
import { postHogProfile } from "../application/posthog.ts";
import { hourOf } from "../forecast/history.ts";
import { readWarmingSettings } from "../settings.ts";
import { byProject, byText, streamTexts, textRow } from "./answer.ts";
import type { Entry, QueryDay } from "./demand.ts";
import { isOfUser, isSameSlot, KIND, mergeQueries, requestsIn } from "./demand.ts";
import type { Ingesting } from "./ingest.ts";
import { limitsInForce } from "./limits.ts";
import { LOG_READ_SETTINGS, MAX_READ_SECONDS } from "./query-log.ts";
import { isAmong } from "./requests.ts";
import { markSlices } from "./slices.ts";
import { SLICE } from "./spans.ts";
import { keptFrom } from "./store.ts";
import { shapeHash } from "./tags.ts";
import { storeDemand, WRITE_BYTES } from "./write.ts";

/** Besides those of `KIND`, a row may say that a slice is there whole, or hold a variant's text. */
const SLICE_KIND = 3;
const TEXT_KINDS = [4, 5];

/** The answer is stored as it arrives, so the statement runs for as long as that takes. */
const IMPORT_SECONDS = 3600;

const VERSION_1_HOURS =
  "(SELECT * FROM forerunner_demand ORDER BY scope, hour, written_at DESC LIMIT 1 BY scope, hour)";
const VERSION_1_TEXTS = `(
  SELECT scope, id, any(project) AS project_id, any(text) AS variant
  FROM forerunner_demand ARRAY JOIN text_ids AS id, text_projects AS project, texts AS text GROUP BY scope, id)`;

/** Each table's rows, with the columns of version 2. */
const ROWS = {
  // Version 1 has a row of arrays for each hour, with each variant's count and its last request.
  forerunner_demand: `(
    SELECT scope, ${KIND.computed} AS kind, time AS slice, project_id, id AS variant_id, shape_hash, time AS first, time AS last,
      requests, toUInt32(0) AS slowest_ms, '' AS query
    FROM (
      SELECT scope, id, toUInt32(hour + second) AS time, requests
      FROM ${VERSION_1_HOURS} ARRAY JOIN variant_ids AS id, run_counts AS requests, last_seconds AS second
    ) AS counts
    INNER JOIN (SELECT scope, id, project_id, ${shapeHash(postHogProfile())} AS shape_hash FROM ${VERSION_1_TEXTS}) AS known USING (scope, id)
    UNION ALL
    SELECT scope, ${TEXT_KINDS[0]}, 0, project_id, id, 0, 0, 0, 0, 0, variant FROM ${VERSION_1_TEXTS}
    UNION ALL
    SELECT scope, ${SLICE_KIND}, toUInt32(arrayJoin(range(hour, hour + 3600, ${SLICE}))), '', 0, 0, 0, 0, 0, 0, '' FROM ${VERSION_1_HOURS})`,
  forerunner_demand_v2: "forerunner_demand_v2",
};
export type RollupTable = keyof typeof ROWS;
export const ROLLUP_TABLES = Object.keys(ROWS) as RollupTable[];

/** As `byText` takes them. A row that was written twice is there twice. */
function rolledQueries(rows: string, scope: string, from: number, deleted: string[]): string {
  const isText = `kind IN (${TEXT_KINDS.join()})`;
  return `
    SELECT project_id AS project, '' AS flaw, variant_id, maxIf(rolled.shape_hash, NOT ${isText}) AS shape_hash,
      -- Release 0.2.0 wrote a query that is a string without its quotes.
      max(if(rolled.query = '' OR isValidJSON(rolled.query), rolled.query, toJSONString(rolled.query))) AS query,
      groupArrayIf((kind, first, last, requests, slowest_ms), NOT ${isText}) AS entries
    FROM ${rows} AS rolled
    WHERE scope = ${literal(scope)} AND kind != ${SLICE_KIND} AND (${isText} OR slice >= ${from}) AND NOT ${isAmong(deleted)}
    GROUP BY project_id, variant_id HAVING notEmpty(entries) AND query != ''`;
}

/** One query's rolled requests in one hour, raised above the stored ones only until the hour's total is the rollup's. */
function lackingInHour(hour: number, rolled: Entry[], stored: Entry[]): Entry[] {
  const last = Math.max(...rolled.map((entry) => entry.last));
  const known = stored.filter(({ first }) => hourOf(first) === hour && first <= last);
  let lacking = requestsIn(rolled) - requestsIn(known);
  return rolled.flatMap((entry) => {
    const had = known.find((other) => isSameSlot(other, entry))?.count ?? 0;
    const added = Math.min(entry.count - had, lacking);
    if (added <= 0) return [];
    lacking -= added;
    return { ...entry, count: had + added };
  });
}

/**
 * The store may have the same requests in other slots. Version 1 put all of an hour's at the time of the last, and its
 * rows stay so when they are moved to version 2. Release 0.2.0 counted quick requests as computed.
 */
function withoutKnownRequests(rolled: QueryDay[], stored: QueryDay[]): QueryDay[] {
  const storedEntries = new Map(stored.map(({ day, variant_id, entries }) => [`${day} ${variant_id}`, entries]));
  // This merge removes the rows that were written twice.
  return mergeQueries([], rolled).flatMap((query) => {
    const known = storedEntries.get(`${query.day} ${query.variant_id}`) ?? [];
    const byHour = Map.groupBy(query.entries.filter(isOfUser), ({ first }) => hourOf(first));
    const requests = [...byHour].flatMap(([hour, ofHour]) => lackingInHour(hour, ofHour, known));
    const entries = [...requests, ...query.entries.filter((entry) => !isOfUser(entry))];
    return entries.length ? { ...query, entries } : [];
  });
}

/** The rollups that the user can see in the database of CLICKHOUSE_URL. */
export async function findRollups(env: Env): Promise<RollupTable[]> {
  const { names } = await connectClickHouse(env).one(z.object({ names: z.array(z.enum(ROLLUP_TABLES)) }), {
    sql: `
      SELECT arraySort(groupArray(name)) AS names FROM system.tables
      WHERE database = currentDatabase() AND name IN (${ROLLUP_TABLES.map(literal).join(", ")})`,
    seconds: 10,
  });
  return names;
}

/** Merges every scope of the table. It is safe to repeat, before or after an ingest. */
export async function importRollup({ host, log, store }: Ingesting, table: RollupTable): Promise<void> {
  const { clickhouse } = log;
  const from = keptFrom(await readWarmingSettings(store.db), host.now());
  const deletions = await store.db.rows(z.object({ project_id: z.string() }), sql`select project_id from deletions`);
  const deleted = deletions.map(({ project_id }) => project_id);
  const { scopes } = await clickhouse.one(z.object({ scopes: z.array(z.tuple([z.string(), z.array(z.int())])) }), {
    sql: `
      SELECT groupArray((scope, slices)) AS scopes FROM (
        SELECT scope, groupUniqArray(slice) AS slices FROM ${ROWS[table]} WHERE kind = ${SLICE_KIND} AND slice >= ${from} GROUP BY scope)`,
    seconds: MAX_READ_SECONDS,
    settings: LOG_READ_SETTINGS,
  });

  for (const [scope, slices] of scopes) {
    const sql = byText(rolledQueries(ROWS[table], scope, from, deleted));
    const rows = streamTexts(clickhouse, textRow, { name: "import", sql, seconds: IMPORT_SECONDS });
    const projects = byProject(rows, undefined, WRITE_BYTES);
    await storeDemand({ ...store, scope }, await limitsInForce(store.db), projects, withoutKnownRequests);
    // The ingest will not read these slices, which would count an early release's requests a second time.
    await markSlices(
      { ...store, scope },
      slices.map((slice) => ({ slice, log_rows: null, checked_at: epochSeconds(host.now()), flaws: {} })),
    );
  }
}
