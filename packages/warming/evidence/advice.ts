// Which of warming's settings is most worth changing.

import { HOUR } from "../../runtime/time.ts";
import type { Advice } from "../../runtime/verdict.ts";
import { counted, duration, wholePercent } from "../../runtime/words.ts";
import { WARMING_SETTINGS, type WarmingSettings } from "../settings.ts";
import type { Coverage } from "./coverage.ts";
import type { WithDates } from "./log-savings.ts";
import type { Policy } from "./policies.ts";
import { inForceAmong } from "./policies.ts";
import { describeDates, WHY_A_FLOOR } from "./sentences.ts";

/** A limit that leaves out a smaller share of the requests is not worth a word. */
const BINDS = 0.05;
/** Seconds of query time for a second of waiting saved: a step that is clearly cheap, and one that is clearly dear. */
const PRICE = { more: 10, less: 30 };

function raiseLimit(coverage: Coverage, settings: WarmingSettings): Advice | undefined {
  const [limit] = coverage.left_out
    .filter(({ reason, demand_share }) => reason !== "below_min_demand" && demand_share >= BINDS)
    .sort((a, b) => b.demand_share - a.demand_share);
  if (!limit) return undefined;
  const { max } = WARMING_SETTINGS.WEB_ANALYTICS_WARMING_MAX_SHAPES;
  const roundedUp = (count: number): number => Math.min(Number((count * 1.1).toPrecision(2)), max);
  const ranked = coverage.by_max_shapes.at(-1)?.shapes ?? 0;
  const perProject = limit.reason === "over_project_limit";
  const room = ranked + (perProject ? limit.shapes : 0);
  const { WEB_ANALYTICS_WARMING_MAX_SHAPES: all, WEB_ANALYTICS_WARMING_MAX_SHAPES_PER_PROJECT: each } = settings;
  return {
    text: `Raise the limit of ${perProject ? `${counted(each, "query shape")} a project` : `${counted(all, "query shape")} in all`}. It keeps ${wholePercent(limit.demand_share)} of users' requests from ever being warmed.`,
    set: {
      ...(perProject && { WEB_ANALYTICS_WARMING_MAX_SHAPES_PER_PROJECT: roundedUp(coverage.most_shapes_a_project) }),
      ...(room > all && { WEB_ANALYTICS_WARMING_MAX_SHAPES: roundedUp(room) }),
    },
  };
}

/** The policy that is clearly a better trade than the one in force, among those that cost less, or more. */
function changeChance(policies: Policy[], now: Policy, way: "less" | "more"): Advice | undefined {
  const surplus = ({ waiting_saved, cost }: Policy): number =>
    PRICE[way] * (waiting_saved - now.waiting_saved) - (cost - now.cost);
  const [other] = policies
    .filter(({ cost, waiting_saved }) =>
      way === "less" ? cost < now.cost : waiting_saved >= now.waiting_saved + BINDS,
    )
    .filter((policy) => policy.min_chance && surplus(policy) > now.cost / 10)
    .sort((a, b) => surplus(b) - surplus(a));
  if (!other?.min_chance) return undefined;
  return {
    text: `Warm ${way}: what has at least a ${wholePercent(other.min_chance)} chance of being read. That spares users ${wholePercent(other.waiting_saved)} of their query time for ${duration(other.warm_hours * HOUR)} of warms, where the present setting spares ${wholePercent(now.waiting_saved)} for ${duration(now.warm_hours * HOUR)}.`,
    set: { WEB_ANALYTICS_WARMING_MIN_CHANCE: other.min_chance },
  };
}

function raiseBudget(
  { over_budget, warms }: Policy,
  { WEB_ANALYTICS_WARMING_BUDGET_SECONDS: budget }: WarmingSettings,
): Advice | undefined {
  const { fallback, max } = WARMING_SETTINGS.WEB_ANALYTICS_WARMING_BUDGET_SECONDS;
  if (over_budget <= warms / 10) return undefined;
  return {
    text: `Raise the budget of a pass. ${wholePercent(over_budget / (over_budget + warms))} of the warms that were due did not fit in it.`,
    set: { WEB_ANALYTICS_WARMING_BUDGET_SECONDS: Math.min(Math.max(2 * budget, fallback), max) },
  };
}

export function adviseOnWarming(savings: WithDates, coverage: Coverage, settings: WarmingSettings): Advice {
  const { policies, cause, already_warming, is_floor, cache } = savings;
  if (cause && !cache.life_seconds) return { text: cause };
  const now = inForceAmong(policies);
  // No setting makes up for these.
  const gainsByDates = (savings.with_dates?.waiting_saved ?? 0) >= now.waiting_saved + BINDS;
  if (gainsByDates || savings.unrounded_share >= 0.5 || savings.untagged)
    return { text: describeDates(savings).join(" ") };
  if (is_floor) return raiseLimit(coverage, settings) ?? { text: WHY_A_FLOOR };

  const warmMore = raiseLimit(coverage, settings) ?? raiseBudget(now, settings) ?? changeChance(policies, now, "more");
  if (cause) return warmMore ?? { text: `No setting would help much. ${cause}` };

  // Warming that works is not to be cut on the word of a model of it.
  const warmLess = already_warming ? undefined : changeChance(policies, now, "less");
  const switchOn = {
    text: `Switch warming on. It would spare people ${wholePercent(now.page_waiting_saved)} of their waiting for pages.`,
    set: { WEB_ANALYTICS_WARMING_ENABLED: true },
  };
  return (
    warmLess ??
    (settings.WEB_ANALYTICS_WARMING_ENABLED ? warmMore : switchOn) ?? {
      text: "None. No limit binds, and no other setting is a clearly better trade.",
    }
  );
}
