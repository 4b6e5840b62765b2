// A variant's history (forecast/history.ts), as SQL over a row of `variantsSince`.

import * as z from "zod";
import { HOUR_SECONDS } from "../../runtime/time.ts";
import type { VariantHistory } from "../forecast/history.ts";
import { COMPUTED_HOURS, times, variantHistory } from "../forecast/history.ts";
import { variantsSince } from "./counts.ts";
import { streamWhole } from "./end-mark.ts";
import { ENTRY, KIND } from "./entries.ts";
import type { Reader } from "./reader.ts";

function hoursOf(times: string): string {
  return `arrayMap(time -> intDiv(time, ${HOUR_SECONDS}), ${times})`;
}

/** The least or greatest of `values` in each hour of `times`, in the order of the hours. */
function eachHour(pick: "min" | "max", times: string, values = times): string {
  return `tupleElement(arrayReduce('${pick}Map', [${hoursOf(times)}], [${values}]), 2)`;
}

function column(field: string, entries: string): string {
  return `arrayMap(entry -> ${field}, ${entries})`;
}

/** The columns `asked`, `warmed` and `computed`. An hour's slowest request is the one that the cache did not answer. */
export const HISTORY = `
  arraySort(arrayDistinct(arrayConcat(${eachHour("min", column(ENTRY.first, "by_users"))}, ${eachHour("max", column(ENTRY.last, "by_users"))}))) AS asked,
  ${eachHour("max", column(ENTRY.last, "by_us"))} AS warmed,
  arraySlice(arrayZip(${eachHour("max", column(ENTRY.last, "not_hits"))}, ${eachHour("max", column(ENTRY.last, "not_hits"), column(ENTRY.slowestMs, "not_hits"))}), -${COMPUTED_HOURS}) AS computed`;

/** Enough for weeks of a person's misses, and for several days between hourly warms. */
const LATEST_COMPUTATIONS = 100;

/** A variant's latest computations from a time on, in order, as lives/gaps.ts takes them. */
export function computationsSince(from: number): string {
  const all = `arrayMap(entry -> (toBool(${ENTRY.kind} = ${KIND.warm}), ${ENTRY.first}, ${ENTRY.last}, ${ENTRY.slowestMs}), not_hits)`;
  return `arraySlice(arraySort(entry -> ${ENTRY.first}, arrayFilter(entry -> ${ENTRY.first} >= ${from}, ${all})), -${LATEST_COMPUTATIONS})`;
}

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
  const rows = streamWhole(reader.clickhouse, projectRow, {
    name: "latest requests",
    sql: `
      SELECT project_id, ${projectTimes("asked")} AS project_asked, groupArray((toString(variant_id), asked, warmed, computed)) AS variants
      FROM (SELECT project_id, variant_id, ${HISTORY} FROM (${await variantsSince(reader, from, now, { identity: "either" })}))
      GROUP BY project_id`,
    empty: "[], []",
    seconds: 180,
  });
  for await (const { project_id, project_asked, variants } of rows) {
    yield {
      project_id,
      asked: project_asked,
      variants: variants.map(([id, asked, warmed, computed]) => [id, { asked, warmed, computed }]),
    };
  }
}
