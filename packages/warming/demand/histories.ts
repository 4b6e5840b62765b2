// A variant's history (forecast/history.ts), as SQL over a row of `variantsSince`.
import * as z from "zod";
import { ServiceError } from "../../runtime/errors.ts";
import type { VariantHistory } from "../forecast/history.ts";
import { BUCKET, COMPUTED_HOURS, times, variantHistory } from "../forecast/history.ts";
import { variantsSince } from "./counts.ts";
import { KIND } from "./entries.ts";
import { LOG_READ_SETTINGS } from "./query-log.ts";
import type { Reader } from "./reader.ts";

function hoursOf(times: string): string {
  return `arrayMap(time -> intDiv(time, ${BUCKET}), ${times})`;
}

/** The least or greatest of `values` in each hour of `times`, in the order of the hours. */
function eachHour(pick: "min" | "max", times: string, values = times): string {
  return `tupleElement(arrayReduce('${pick}Map', [${hoursOf(times)}], [${values}]), 2)`;
}

function column(position: number, entries: string): string {
  return `arrayMap(entry -> entry.${position}, ${entries})`;
}

/** The columns `asked`, `warmed` and `computed`. An hour's slowest request is the one that the cache did not answer. */
export const HISTORY = `
  arraySort(arrayDistinct(arrayConcat(${eachHour("min", column(2, "by_users"))}, ${eachHour("max", column(3, "by_users"))}))) AS asked,
  ${eachHour("max", column(3, "by_us"))} AS warmed,
  arraySlice(arrayZip(${eachHour("max", column(3, "not_hits"))}, ${eachHour("max", column(3, "not_hits"), column(5, "not_hits"))}), -${COMPUTED_HOURS}) AS computed`;

/** Enough for weeks of a person's misses, and for several days between hourly warms. */
const LATEST_COMPUTATIONS = 100;

/** A variant's latest computations, in order, as lives/gaps.ts takes them. */
export const COMPUTATIONS = `
  arraySlice(arraySort(entry -> entry.2, arrayMap(entry -> (toBool(entry.1 = ${KIND.warm}), entry.2, entry.3, entry.5), not_hits)), -${LATEST_COMPUTATIONS})`;

/** Aggregates variants' times into their project's. */
export function projectTimes(asked: string): string {
  const each = (pick: string): string => `tupleElement(${pick}Map(${hoursOf(asked)}, ${asked}), 2)`;
  return `arraySort(arrayDistinct(arrayConcat(${each("min")}, ${each("max")})))`;
}

export const historyColumns = [times, times, variantHistory.shape.computed] as const;

export interface ProjectHistory {
  project_id: string;
  asked: number[];
  variants: [variant_id: string, VariantHistory][];
}

const projectRow = z.object({
  project_id: z.string(),
  project_asked: times,
  variants: z.array(z.tuple([z.string(), ...historyColumns])),
});

/** Every project's requests and warms, from a whole hour on. It throws unless all of them arrived. */
export async function* readHistories(reader: Reader, from: number, now: Date): AsyncGenerator<ProjectHistory> {
  const rows = reader.clickhouse.stream(projectRow, {
    sql: `
      SELECT * FROM (
        SELECT project_id, ${projectTimes("asked")} AS project_asked, groupArray((toString(variant_id), asked, warmed, computed)) AS variants
        FROM (SELECT project_id, variant_id, ${HISTORY} FROM (${await variantsSince(reader, from, now, { identity: "either" })}))
        GROUP BY project_id
        UNION ALL
        SELECT '', [], []
      )
      ORDER BY project_id = ''`,
    seconds: 180,
    settings: LOG_READ_SETTINGS,
  });
  for await (const { project_id, project_asked, variants } of untilEndMark(rows)) {
    yield {
      project_id,
      asked: project_asked,
      variants: variants.map(([id, asked, warmed, computed]) => [id, { asked, warmed, computed }]),
    };
  }
}

/** A streamed statement ends on a row with no project, which an answer that was cut short lacks. */
export async function* untilEndMark<Row extends { project_id: string }>(rows: AsyncIterable<Row>): AsyncGenerator<Row> {
  let whole = false;
  for await (const row of rows) {
    whole = row.project_id === "";
    if (!whole) yield row;
  }
  if (!whole) throw new ServiceError("ClickHouse", "the answer was cut short");
}
