import { SECOND } from "../../runtime/time.ts";
import type { Trace } from "../ingest/trace.ts";
import type { Coverage } from "../select/coverage.ts";
import { measureCoverage } from "../select/coverage.ts";
import { scaledTo } from "../select/cut.ts";
import type { WarmingSettings } from "../settings.ts";

/** What the selection's limits leave out of the last lookback. */
export interface LeftOutByLimits
  extends Pick<Coverage, "lookback_days" | "runs" | "left_out" | "rare_variants_share" | "most_shapes_a_project"> {
  selected_shapes: number;
}

/** If the trace is a sample, its counts are scaled up to the fleet. */
export async function leftOutByLimits(trace: Trace, settings: WarmingSettings): Promise<LeftOutByLimits> {
  const { variants, until, share } = trace;
  const projects = Map.groupBy(variants, ({ project_id }) => project_id)
    .values()
    .map((own) =>
      own.map(({ shape_id, variant_id, rows }) => ({
        shape_id,
        variant_id,
        entries: rows.map(([time, kind, ms]) => ({ kind, first: time, last: time, count: 1, ms })),
      })),
    );
  const coverage = await measureCoverage(projects, scaledTo(share, settings), new Date(until * SECOND));
  const { lookback_days, rare_variants_share, most_shapes_a_project } = coverage;
  const inFleet = (count = 0): number => Math.round(count / share);
  return {
    lookback_days,
    runs: inFleet(coverage.runs),
    selected_shapes: inFleet(coverage.by_lookback.find(({ days }) => days === lookback_days)?.shapes),
    rare_variants_share,
    most_shapes_a_project,
    left_out: coverage.left_out.map((row) => ({
      ...row,
      projects: inFleet(row.projects),
      shapes: inFleet(row.shapes),
    })),
  };
}
