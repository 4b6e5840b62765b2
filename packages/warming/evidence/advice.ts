import { counted, wholePercent } from "../../runtime/words.ts";
import type { Coverage } from "./coverage.ts";

export function adviseOnSelection(coverage: Coverage | { error: string }): string {
  if ("error" in coverage) return "The query log could not be read, so warming is not judged here.";
  const present = coverage.by_max_shapes.find((row) => row.max_shapes === coverage.max_shapes);
  if (!present || !coverage.runs) return "The query log shows no demand to warm for.";
  const covers = `The warm selection covers ${wholePercent(present.demand_share)} of demand, in ${counted(present.projects, "project")}`;
  const wider = coverage.by_max_shapes.find((row) => row.demand_share >= present.demand_share + 0.02);
  if (wider)
    return `${covers}; raising MAX_SHAPES to ${wider.max_shapes.toLocaleString("en-US")} would cover ${wholePercent(wider.demand_share)}.`;
  const longer = coverage.by_lookback.find(
    (row) => row.days > coverage.lookback_days && row.projects >= present.projects * 1.05,
  );
  return longer
    ? `${covers}; a lookback of ${longer.days} days would reach ${longer.projects.toLocaleString("en-US")}.`
    : `${covers}, and a higher limit would add little.`;
}
