// What a pass would warm. It stores and sends nothing.

import { epochSeconds, SECOND } from "../../runtime/time.ts";
import { openReader } from "../demand/reader.ts";
import { withinBudget } from "../forecast/budget.ts";
import type { Judgement } from "../forecast/due.ts";
import type { Selecting } from "../selection/make.ts";
import type { Selection } from "../selection/selection.ts";
import type { WarmingSettings } from "../settings.ts";
import { assessor, readRecent, withAllKnown } from "./assess.ts";
import type { PassPlan } from "./passes.ts";

/** A variant whose last warm failed will probably fail again, so it goes after all that did not. */
const AFTER_FAILURE = 1e-9;

export interface PlannedWarm {
  project_id: string;
  variant_id: string;
  query: string;
  chance: number;
  cost_ms: number;
  worth: number;
  force: boolean;
  covered_until: Date | null;
}

export interface Choice {
  /** Due, but not to be warmed. */
  backed_off: number;
  over_budget: number;
  /** Project by project. */
  warms: AsyncGenerator<PlannedWarm>;
}

/** Goes through the selection twice, so that only the numbers of what is due are held at once, and never the queries. */
export async function chooseWarms(
  selecting: Selecting,
  selection: Selection,
  settings: WarmingSettings,
  plan: PassPlan,
): Promise<Choice> {
  const { host, db, log } = selecting;
  const recent = await readRecent(host, () => openReader(log, db, settings), selection.manifest);
  const now = epochSeconds(host.now());
  const assess = assessor(selection.manifest.model, settings, plan, now);

  const due: (Pick<Judgement, "chance" | "cost_ms" | "worth" | "fresh_until"> & { position: number; rank: number })[] =
    [];
  let [position, backed_off] = [0, 0];
  for await (const projects of selection.pieces()) {
    for (const { reason, known, chance, cost_ms, worth, fresh_until } of (
      await withAllKnown(db, projects, recent)
    ).flatMap(assess)) {
      position++;
      if (reason === "backed_off") backed_off++;
      if (reason !== "due") continue;
      due.push({
        position,
        rank: known.shape.rank,
        chance,
        cost_ms,
        worth: known.last?.failures ? worth * AFTER_FAILURE : worth,
        fresh_until,
      });
    }
  }
  due.sort((a, b) => a.rank - b.rank);
  const afforded = withinBudget(due, settings.WEB_ANALYTICS_WARMING_BUDGET_SECONDS).sort(
    (a, b) => b.position - a.position,
  );
  const over_budget = due.splice(0).length - afforded.length;

  async function* warms(): AsyncGenerator<PlannedWarm> {
    let reached = 0;
    for await (const projects of selection.pieces()) {
      for (const { project_id, shapes } of projects) {
        for (const { variant_id, query } of shapes.flatMap(({ variants }) => variants)) {
          const warm = afforded.at(-1)?.position === ++reached && afforded.pop();
          if (!warm) continue;
          const { chance, cost_ms, worth, fresh_until } = warm;
          // While the result is fresh, the application would answer from its cache unless told to recompute.
          yield {
            project_id,
            variant_id,
            query,
            chance,
            cost_ms,
            worth,
            force: fresh_until > now,
            covered_until: fresh_until ? new Date(fresh_until * SECOND) : null,
          };
        }
      }
    }
  }
  return { backed_off, over_budget, warms: warms() };
}
