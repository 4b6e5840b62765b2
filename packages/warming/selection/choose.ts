// The one read that gives the selection, and what the forecast learns from.

import * as z from "zod";
import { inBatches } from "../../runtime/batches.ts";
import { wholeNumber } from "../../runtime/json.ts";
import { fetchTexts, SHAPE_ID, variantsSince } from "../demand/counts.ts";
import { PROJECT_DRAW, VARIANT_DRAW } from "../demand/draws.ts";
import { KIND } from "../demand/entries.ts";
import { HISTORY, historyColumns, projectTimes, untilEndMark } from "../demand/histories.ts";
import { LOG_READ_SETTINGS } from "../demand/query-log.ts";
import type { Reader } from "../demand/reader.ts";
import { lookbackStart } from "../demand/spans.ts";
import { times } from "../forecast/history.ts";
import type { Lessons } from "../forecast/learn.ts";
import { CONSIDERED_VARIANTS, SAMPLED_PROJECTS, sampleProject } from "../forecast/sample.ts";
import type { WarmingSettings } from "../settings.ts";
import { cutParams, keptVariants, withFate } from "./cut.ts";
import type { ChosenShape } from "./shape.ts";

const SHAPES_A_FETCH = 1000;

const row = z.object({
  project_id: z.string(),
  /** Empty on a project's own row, which comes before its shapes. */
  shape_id: z.string(),
  rank: wholeNumber,
  place: wholeNumber,
  demand: wholeNumber,
  variants: z.array(z.tuple([wholeNumber, z.int(), z.string(), z.string(), ...historyColumns])),
  project_asked: times,
  has_hits: z.number(),
  sample: z.array(z.tuple([z.unknown(), z.number(), times, times])),
});

/** Each variant counts once for its shape and once for its project, so that the log is passed over only once. */
function selectionSql(variants: string): string {
  const grouped = `
    SELECT is_shape, project_id, if(is_shape, ${SHAPE_ID}, '') AS shape_id,
      -- A project's row is ranked by its draw in place of its demand, which makes the first few an even sample.
      if(is_shape, sum(requests), ${PROJECT_DRAW}) AS demand,
      arrayReverseSort(one -> (one.1, one.2, one.3), groupArrayIf((requests, asked[-1], toString(variant_id), query, asked, warmed, computed), is_shape)) AS sorted,
      ${projectTimes("if(is_shape, [], asked)")} AS project_asked, max(arrayExists(entry -> entry.1 = ${KIND.hit}, entries)) AS has_hits,
      arraySort(groupArrayIf((variant_id, ${VARIANT_DRAW}, asked, warmed), NOT is_shape)) AS all_variants
    FROM (SELECT project_id, shape_hash, variant_id, query, requests, entries, ${HISTORY} FROM (${variants}) WHERE requests > 0)
    ARRAY JOIN [0, 1] AS is_shape
    GROUP BY is_shape, project_id, shape_id
    HAVING demand >= {min_demand:UInt32}`;
  const trimmed = `
    SELECT is_shape, project_id, shape_id, demand, ${keptVariants("sorted")} AS variants, project_asked, has_hits,
      arraySlice(all_variants, 1, ${CONSIDERED_VARIANTS}) AS considered
    FROM (${grouped})`;
  return `
    SELECT * FROM (
      SELECT project_id, shape_id, rank, place_in_project AS place, demand, variants, project_asked, has_hits,
        if(rank <= ${SAMPLED_PROJECTS}, considered, []) AS sample
      FROM (${withFate(trimmed, "is_shape")}) WHERE fate = 'selected' OR NOT is_shape
      UNION ALL
      -- The end mark.
      SELECT '', '', 0, 0, 0, [], [], 0, []
    )
    ORDER BY project_id = '', project_id, shape_id != '', rank`;
}

/** The selection, project by project. It fills `lessons` as it goes, and throws unless the whole of it arrived. */
export async function* chooseShapes(
  reader: Reader,
  settings: WarmingSettings,
  now: Date,
  seconds: number,
  lessons: Lessons,
): AsyncGenerator<ChosenShape> {
  const rows = reader.clickhouse.stream(row, {
    sql: selectionSql(await variantsSince(reader, lookbackStart(settings.WEB_ANALYTICS_WARMING_DAYS, now), now)),
    params: cutParams(settings),
    seconds,
    settings: LOG_READ_SETTINGS,
  });
  for await (const batch of inBatches(shapesAmong(untilEndMark(rows), lessons), { count: SHAPES_A_FETCH })) {
    const lacking = batch.flatMap(({ variants }) => variants.filter(({ query }) => !query));
    const texts = await fetchTexts(
      reader,
      lacking.map(({ variant_id }) => variant_id),
      batch[0]?.project_id ?? "",
      batch.at(-1)?.project_id ?? "",
    );
    for (const variant of lacking) variant.query = texts.get(variant.variant_id) ?? "";
    yield* batch;
  }
}

async function* shapesAmong(rows: AsyncIterable<z.infer<typeof row>>, lessons: Lessons): AsyncGenerator<ChosenShape> {
  let project_asked: number[] = [];
  for await (const { project_id, shape_id, rank, place, demand, ...found } of rows) {
    if (shape_id) {
      const variants = found.variants.map(([demand, , variant_id, query, asked, warmed, computed]) => ({
        variant_id,
        demand,
        query,
        history: { asked, warmed, computed },
      }));
      yield { project_id, project_asked, shape_id, rank, place, demand, variants };
      continue;
    }
    project_asked = found.project_asked;
    lessons.hitsSeen ||= found.has_hits > 0;
    const variants = found.sample.map(([, draw, asked, warmed]) => ({ draw, asked, warmed }));
    if (variants.length) lessons.sample.push(sampleProject(project_asked, variants));
  }
}
