// Which of warming's settings is most worth changing.

import type { Advice } from "../../presentation/advice.ts";
import { counted, wholePercent } from "../../presentation/words.ts";
import { PASS_PERIOD } from "../../warming/forecast/timing.ts";
import { ttlInWords } from "../../warming/forecast/ttl/describe.ts";
import type { LeftOutByLimits } from "../../warming/replay/left-out.ts";
import type { Policy } from "../../warming/replay/policies.ts";
import { inForceAmong } from "../../warming/replay/policies.ts";
import { WARMING_SETTINGS, type WarmingSettings, withUserNames } from "../../warming/settings.ts";
import type { LogSavings } from "./findings.ts";
import { describeCaches, describeQueryTexts, describeSpared, isMisfit, WHY_A_FLOOR } from "./sentences.ts";

/** A smaller share of the requests, or of the query time, is not worth a word. */
const WORTH_A_WORD = 0.05;
/** Seconds of warms for each second of query time spared. Warming more must cost less; warming less must save more. */
const PRICE = { more: 10, less: 30 };

function leftOutBy(
  limits: LeftOutByLimits,
  reason: LeftOutByLimits["left_out"][number]["reason"],
): { share: number; shapes: number } {
  const { demand_share = 0, shapes = 0 } = limits.left_out.find((row) => row.reason === reason) ?? {};
  return { share: demand_share, shapes };
}

function raiseShapeLimit(limits: LeftOutByLimits, settings: WarmingSettings): Advice | undefined {
  const { MAX_SHAPES: all, MAX_SHAPES_PER_PROJECT: each } = settings;
  const byProject = leftOutBy(limits, "over_project_limit");
  const byTotal = leftOutBy(limits, "below_cut");
  const isByProject = byProject.share >= byTotal.share;
  const share = Math.max(byProject.share, byTotal.share);
  if (share < WORTH_A_WORD) return undefined;

  const { max } = WARMING_SETTINGS.MAX_SHAPES;
  const withRoom = (count: number): number => Math.min(Number((count * 1.1).toPrecision(2)), max);
  // The shapes that a higher limit for each project lets in must also fit under the limit for all.
  const needed = limits.selected_shapes + byTotal.shapes + (isByProject ? byProject.shapes : 0);
  const limit = isByProject ? `${counted(each, "query shape")} a project` : `${counted(all, "query shape")} in all`;
  return {
    kind: "gain",
    text: `Raise the limit of ${limit}. It keeps ${wholePercent(share)} of users' requests from ever being warmed.`,
    set: withUserNames({
      ...(isByProject && { MAX_SHAPES_PER_PROJECT: withRoom(limits.most_shapes_a_project) }),
      ...(needed > all && { MAX_SHAPES: withRoom(needed) }),
    }),
  };
}

/** Under the default, what is left out was asked for only once, and no warm could have come before that. */
function lowerMinimum(limits: LeftOutByLimits, { MIN_QUERY_COUNT: minimum }: WarmingSettings): Advice | undefined {
  const { fallback } = WARMING_SETTINGS.MIN_QUERY_COUNT;
  const share = leftOutBy(limits, "below_min_demand").share + limits.rare_variants_share;
  if (minimum <= fallback || share < WORTH_A_WORD) return undefined;
  return {
    kind: "gain",
    text: `Lower MIN_QUERY_COUNT. ${wholePercent(share)} of users' requests are for queries that were asked for under ${minimum} times, which are never warmed.`,
    set: withUserNames({ MIN_QUERY_COUNT: fallback }),
  };
}

/** The policy that is clearly a better trade than the one that is judged, among those that cost less, or more. */
function changeChance(policies: Policy[], judged: Policy, way: "less" | "more"): Advice | undefined {
  const surplus = ({ waiting_saved, cost }: Policy): number =>
    PRICE[way] * (waiting_saved - judged.waiting_saved) - (cost - judged.cost);
  const [other] = policies
    .filter(({ cost, waiting_saved }) =>
      way === "less" ? cost < judged.cost : waiting_saved >= judged.waiting_saved + WORTH_A_WORD,
    )
    .filter((policy) => policy.min_chance && surplus(policy) > judged.cost / 10)
    .sort((a, b) => surplus(b) - surplus(a));
  if (!other?.min_chance) return undefined;
  return {
    kind: "gain",
    text:
      `Warm ${way}: what has at least a ${wholePercent(other.min_chance)} chance of being read. That spares ${wholePercent(other.waiting_saved)} of users' ` +
      `query time, with warms that take ${other.cost.toFixed(1)} times as long as users' own queries. ` +
      `A MIN_CHANCE of ${judged.min_chance} spares ${wholePercent(judged.waiting_saved)}, for ${judged.cost.toFixed(1)} times.`,
    set: withUserNames({ MIN_CHANCE: other.min_chance }),
  };
}

function raiseBudget({ over_budget, warms }: Policy, { BUDGET_SECONDS: budget }: WarmingSettings): Advice | undefined {
  const { fallback, max } = WARMING_SETTINGS.BUDGET_SECONDS;
  if (over_budget <= warms / 10) return undefined;
  return {
    kind: "gain",
    text: `Raise the budget of a pass. ${wholePercent(over_budget / (over_budget + warms))} of the warms that were due did not fit in it.`,
    set: withUserNames({ BUDGET_SECONDS: Math.min(Math.max(2 * budget, fallback), max) }),
  };
}

/** A cache costs no query time. So where one of up to an hour would spare this share by itself, it goes before warming. */
const MUCH_BY_ITSELF = 0.25;

function lengthenTtl({ lives: ttls, cache, has_durations }: LogSavings): Advice | undefined {
  const longer = ttls.find(
    ({ seconds, cache_alone }) =>
      seconds > cache.life_seconds && seconds <= PASS_PERIOD && (cache_alone ?? 0) >= MUCH_BY_ITSELF,
  );
  if (!longer) return undefined;
  return {
    kind: "fix",
    text: `A cache comes first: one that keeps results for ${ttlInWords(longer.seconds)} would spare ${wholePercent(longer.cache_alone ?? 0)} of the logged ${has_durations ? "query time" : "requests"} by itself, and ${wholePercent(longer.with_warming ?? 0)} with warming.`,
  };
}

/** These two limits leave out what is hardly worth warming, so they are named but not advised against. */
function withLimitsNamed(
  text: string,
  { too_fast_share }: LogSavings,
  limits: LeftOutByLimits,
  settings: WarmingSettings,
): string {
  const rare = leftOutBy(limits, "below_min_demand").share + limits.rare_variants_share;
  const sentences = [
    text,
    rare >= WORTH_A_WORD &&
      `MIN_QUERY_COUNT leaves out ${wholePercent(rare)} of the requests, whose queries were asked for only once.`,
    too_fast_share >= WORTH_A_WORD &&
      `MIN_WAIT_MS leaves out ${wholePercent(too_fast_share)} of the requests, which take under ${settings.MIN_WAIT_MS} ms.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

export function adviseOnWarming(
  savings: LogSavings,
  limits: LeftOutByLimits,
  settings: WarmingSettings,
  isStage: boolean,
): Advice {
  const { policies, cause, already_warming, is_floor } = savings;
  if (isMisfit(savings))
    return {
      kind: "fix",
      text: `Fix the cache first, since the log shows that it does not do its job. ${describeCaches(savings)}`.trim(),
    };
  const longerTtl = lengthenTtl(savings);
  if (longerTtl) return longerTtl;
  const judged = inForceAmong(policies);
  // No setting makes up for dates that the profile does not list, or for times that are not rounded.
  const gainsByDates = (savings.with_dates?.waiting_saved ?? 0) >= judged.waiting_saved + WORTH_A_WORD;
  if (gainsByDates || savings.unrounded_share >= 0.5)
    return { kind: "fix", text: describeQueryTexts(savings).join(" ") };
  if (savings.untagged && !cause) {
    const text = `Tag the application's queries, so that they can be warmed. By this estimate, that would spare ${describeSpared(savings)}. docs/application.md shows how.`;
    return { kind: "gain", text };
  }

  const liftLimit = raiseShapeLimit(limits, settings) ?? lowerMinimum(limits, settings);
  if (is_floor) return liftLimit ?? { text: WHY_A_FLOOR };
  const warmMore = liftLimit ?? raiseBudget(judged, settings) ?? changeChance(policies, judged, "more");
  if (cause) return warmMore ?? { text: `No setting would help much. ${cause}` };

  // Never advise less warming once it is on: its real passes, which `status` measures, are better evidence than a replay.
  const warmLess = already_warming ? undefined : changeChance(policies, judged, "less");
  if (warmLess) return warmLess;
  const spares = `It would spare ${describeSpared(savings)}.`;
  if (!settings.WARMING_ENABLED)
    return { kind: "gain", text: `Switch warming on. ${spares}`, set: withUserNames({ WARMING_ENABLED: true }) };
  if (warmMore) return warmMore;

  const named = (text: string): string => withLimitsNamed(text, savings, limits, settings);
  if (isStage || already_warming) return { text: named("Change nothing: no other setting is a clearly better trade.") };
  return { kind: "gain", text: named(`Deploy, and switch warming on with these settings. ${spares}`) };
}
