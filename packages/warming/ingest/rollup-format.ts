// The rollup's table, version 2. Its rows are of three sorts, told by `kind`:
//   computed, hit, warm,   a variant's requests of that kind in one slice
//   quick
//   slice                  says that the slice is there whole; it is written with the slice's counts, in one block
//   text, repeated text    a variant's query. Those asked for more than once, which are most of those selected,
//                          stand apart, so that fetching them does not read the one-offs
// A row that is written twice replaces itself.
import { postHogProfile } from "../application/posthog.ts";
import { KIND } from "./entries.ts";
import { SLICE } from "./spans.ts";
import { shapeHash } from "./tags.ts";

export const ROLLUP_TABLE = "forerunner_demand_v2";
export const VERSION_1_TABLE = "forerunner_demand";
export const ROLLUP_KIND = { ...KIND, slice: 3, text: 4, "repeated text": 5 } as const;
export const ROLLUP_COLUMNS =
  "scope, kind, slice, project_id, variant_id, shape_hash, first, last, requests, slowest_ms, query";
/** Rows expire, and a text must outlive its counts. So it is written again if its variant is asked for this much later. */
export const TEXT_REACH_DAYS = 14;

/** Every row of version 1, which had a row of arrays for each hour, and knew neither durations nor warms. */
export function version1Rows(): string {
  const hours = `(SELECT * FROM ${VERSION_1_TABLE} ORDER BY scope, hour, written_at DESC LIMIT 1 BY scope, hour)`;
  const texts = `(
    SELECT scope, id, any(project) AS project_id, any(text) AS variant, max(hour) AS text_hour, max(written_at) AS text_written_at
    FROM ${VERSION_1_TABLE} ARRAY JOIN text_ids AS id, text_projects AS project, texts AS text GROUP BY scope, id)`;
  return `(
    SELECT scope, ${KIND.computed} AS kind, toUInt32(intDiv(time, ${SLICE}) * ${SLICE}) AS slice, project_id, id AS variant_id,
      shape_hash, time AS first, time AS last, requests, toUInt32(0) AS slowest_ms, '' AS query, written_at
    FROM (
      SELECT scope, id, toUInt32(hour + second) AS time, requests, written_at
      FROM ${hours} ARRAY JOIN variant_ids AS id, run_counts AS requests, last_seconds AS second
    ) AS counts
    INNER JOIN (SELECT scope, id, project_id, ${shapeHash(postHogProfile())} AS shape_hash FROM ${texts}) AS known USING (scope, id)
    UNION ALL
    SELECT scope, ${ROLLUP_KIND.text}, 0, project_id, id, 0, text_hour, text_hour, 0, 0, variant, text_written_at FROM ${texts}
    UNION ALL
    SELECT scope, ${ROLLUP_KIND.slice}, toUInt32(arrayJoin(range(hour, hour + 3600, ${SLICE}))), '', 0, 0, 0, 0, 0, 0, '', written_at FROM ${hours})`;
}
