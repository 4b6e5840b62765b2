import { SECOND } from "../../runtime/time.ts";
import type { Trace } from "../ingest/trace.ts";
import type { Coverage } from "../select/coverage.ts";
import { measureCoverage } from "../select/coverage.ts";
import { scaledTo } from "../select/cut.ts";
import type { WarmingSettings } from "../settings.ts";

/** What the selection's limits leave out of the last lookback. */
export interface LeftOutByLimits extends Pick<Coverage, "left_out" | "rare_variants_share"> {
  selectsNothing: boolean;
}

/** If the trace is a sample, only the shares stand for the whole fleet. */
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
  const { left_out, rare_variants_share, by_lookback, lookback_days } = coverage;
  const selected = by_lookback.find(({ days }) => days === lookback_days);
  return { left_out, rare_variants_share, selectsNothing: !selected?.shapes };
}
