// A plan's warms with their queries, to be stored or shown.

import { epochSeconds, SECOND } from "../../runtime/time.ts";
import type { Ttls } from "../forecast/ttl/ttls.ts";
import type { SelectedProject } from "../select/shape.ts";
import type { PlannedWarm } from "./plan.ts";
import { needsForce } from "./plan.ts";
import type { NewWarm } from "./warms.ts";

export type ListedWarm = PlannedWarm & { position: number; variant_id: string; query: string; force: boolean };

/** Goes through the projects again, in the order that the plan saw, since all of their queries at once might not fit in memory. */
export async function* listWarms(
  pieces: Iterable<SelectedProject[]> | AsyncIterable<SelectedProject[]>,
  plan: PlannedWarm[],
  now: Date,
): AsyncGenerator<ListedWarm> {
  const positions = new Int32Array(plan.reduce((most, { index }) => Math.max(most, index + 1), 0)).fill(-1);
  for (const [position, { index }] of plan.entries()) positions[index] = position;
  let index = 0;
  for await (const projects of pieces) {
    for (const { variant_id, query } of projects.flatMap(({ shapes }) => shapes).flatMap(({ variants }) => variants)) {
      const position = positions[index++] ?? -1;
      const warm = plan[position];
      if (!warm) continue;
      const force = warm.is_outdated || needsForce(warm.fresh_until, epochSeconds(now));
      yield { ...warm, position, variant_id, query, force };
    }
  }
}

export function newWarm(warm: ListedWarm): NewWarm {
  const { position, project_id, variant_id, cost_ms, force, fate, clock } = warm;
  const outcome = fate === "backed_off" ? fate : null;
  return {
    position,
    project_id,
    variant_id,
    chance: warm.read_chance,
    cost_ms,
    force,
    outcome,
    project_failed: warm.project_failed_at > 0,
    query: outcome ? null : warm.query,
    life_seconds: warm.ttl,
    clock,
    covered_until: warm.fresh_until ? new Date(warm.fresh_until * SECOND) : null,
  };
}

export interface Preview {
  /** Those that fit the limits by their estimates, in the order of sending. */
  warms: ListedWarm[];
  over_budget: number;
  ttls: Ttls;
}

export function previewOf(plan: PlannedWarm[], listed: ListedWarm[], ttls: Ttls): Preview {
  return {
    warms: listed.filter(({ fate }) => fate === "fits").sort((a, b) => a.position - b.position),
    over_budget: plan.filter(({ fate }) => fate === "over_budget").length,
    ttls,
  };
}
