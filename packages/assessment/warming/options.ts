// What a user could change about warming, each with its gain and its price.

import type { Advice } from "../../presentation/advice.ts";
import { counted, percent, wholePercent } from "../../presentation/words.ts";
import { HOUR_SECONDS } from "../../runtime/time.ts";
import { ttlInWords } from "../../warming/forecast/ttl/describe.ts";
import { isSameTtl } from "../../warming/forecast/ttl/ttls.ts";
import { IF_SHARED } from "../../warming/payoff/payoff.ts";
import type { Policy } from "../../warming/replay/policies.ts";
import { inForceAmong } from "../../warming/replay/policies.ts";
import type { WarmingSavings } from "../../warming/replay/savings.ts";
import { longName, withLongNames } from "../../warming/settings.ts";
import type { Sides, Topic } from "../outline.ts";
import { option, those } from "../outline.ts";
import type { Subject } from "../subject.ts";
import { labelOf } from "../subject.ts";
import { describeCost, hoursInWords, lessOrMore, sparedBy, whatIsSpared, whyNoEstimate } from "./estimate.ts";
import type { LogSavings, Replayed } from "./replayed.ts";

/** From no warming to the most. */
export function inChanceOrder(policies: Policy[]): Policy[] {
  return policies.toSorted((a, b) => (b.min_chance ?? 2) - (a.min_chance ?? 2));
}

export function policyName({ min_chance }: Policy): string {
  if (min_chance === null) return "no warming";
  return min_chance ? String(min_chance) : "0, every hour";
}

function bothSides(
  policy: Pick<Policy, "waiting_saved" | "page_waiting_saved" | "cost">,
  savings: WarmingSavings,
): Sides {
  return {
    gain: `an estimated ${lessOrMore(sparedBy(policy, savings))} ${whatIsSpared(savings)} than with no warming, ${IF_SHARED}`,
    price: describeCost(policy, savings),
  };
}

function otherChances(savings: WarmingSavings, subject: Subject): Topic {
  const label = labelOf(subject, subject.settings.WARMING_ENABLED, longName("MIN_CHANCE"));
  const policies = inChanceOrder(savings.policies);
  return {
    title: "How much to warm",
    finding: `A lower MIN_CHANCE gains more, ${IF_SHARED}, at the price of more warms. These are estimates.`,
    chart: "policies",
    table: [
      ["MIN_CHANCE", whatIsSpared(savings), "warms' time", "times users' own", "warms read"],
      policies.map((policy) => [
        policy.in_force ? `${policyName(policy)} (${label})` : policyName(policy),
        policy.min_chance === null ? "-" : lessOrMore(sparedBy(policy, savings), percent),
        savings.has_durations ? hoursInWords(policy.warm_hours) : "-",
        policy.cost.toFixed(1),
        policy.warms ? percent(policy.read) : "-",
      ]),
    ],
    judgedRow: policies.findIndex(({ in_force }) => in_force),
    notes: those(
      "A result is warmed if its chance of being read is at least MIN_CHANCE. At 0, the most requested form of each query is warmed every hour.",
      '"Times users\' own" compares the warms with the queries that users would cause with no warming.',
      savings.hits === "unseen" &&
        "The log has no cache hits to learn from. To see what logging them would gain, run `savings` with --hits seen.",
    ),
  };
}

/** The log lacks the requests that its own cache answered, so it cannot show a TTL shorter than that cache's. */
function otherTtls({ lives, cache, fit, has_durations }: WarmingSavings): Topic | false {
  const rows = lives.flatMap(({ seconds, cache_alone, with_warming, cost }) => {
    const isShorter = seconds < cache.life_seconds && !isSameTtl(seconds, cache.life_seconds);
    if (isShorter || cache_alone === null || with_warming === null || cost === null) return [];
    return [
      [ttlInWords(seconds), lessOrMore(cache_alone, percent), lessOrMore(with_warming, percent), cost.toFixed(1)],
    ];
  });
  const hasWorkingCache = cache.life_seconds > 0 && fit?.fits !== false;
  return (
    rows.length > 0 && {
      title: hasWorkingCache ? "Keeping results longer" : "Having one shared cache",
      finding: `The longer the TTL, the ${has_durations ? "less query time" : "fewer queries"} users cause, ${IF_SHARED}. The price is older results, and any warms. These are estimates, against today with no warming.`,
      table: [["TTL", "the cache alone", "with warming", "warms, times users' own"], rows],
    }
  );
}

function listingDates(savings: LogSavings): Topic | null {
  const { with_dates, date_fields } = savings;
  const title = `Adding "dates": ${JSON.stringify(date_fields)} to the profile`;
  if (with_dates && !whyNoEstimate(savings)) return option(title, bothSides(with_dates, savings));
  const spared = with_dates?.lives?.find(({ seconds }) => seconds === HOUR_SECONDS)?.with_warming;
  if (typeof spared !== "number") return null;
  return option(title, {
    gain: `with a TTL of 1 hour and warming, an estimated ${lessOrMore(spared)} query time for users, ${IF_SHARED}`,
    price: "more warms, since queries whose dates move can then be warmed",
  });
}

/** A smaller share of the requests is not worth a row. */
const WORTH_SHOWING = 0.01;

function looserLimits({ limits, savings }: Replayed, { settings }: Subject): Topic | false {
  const { MIN_QUERY_COUNT, MAX_SHAPES_PER_PROJECT, MAX_SHAPES, MIN_WAIT_MS } = settings;
  const shareOf = (reason: string): number => limits.left_out.find((row) => row.reason === reason)?.demand_share ?? 0;
  const shares: [limit: string, share: number][] = [
    [
      `asked for under ${counted(MIN_QUERY_COUNT, "time")} (MIN_QUERY_COUNT)`,
      shareOf("below_min_demand") + limits.rare_variants_share,
    ],
    [`not among a project's top ${MAX_SHAPES_PER_PROJECT} (MAX_SHAPES_PER_PROJECT)`, shareOf("over_project_limit")],
    [`not among the top ${MAX_SHAPES.toLocaleString("en-US")} of all (MAX_SHAPES)`, shareOf("below_cut")],
    [`faster than ${MIN_WAIT_MS} ms (MIN_WAIT_MS)`, savings.too_fast_share],
  ];
  const rows = shares.filter(([, share]) => share >= WORTH_SHOWING).map(([limit, share]) => [limit, percent(share)]);
  return (
    rows.length > 0 && {
      title: "Loosening the limits",
      finding:
        "A looser limit lets more queries be warmed, at the price of more warms. These shares are measured in the log; for an estimate of the gain and the price, try a limit with --set.",
      table: [["queries that are never warmed", "share of the requests"], rows],
    }
  );
}

export function warmingOptions(replayed: Replayed, subject: Subject): Topic[] {
  const { savings } = replayed;
  const hasEstimate = !whyNoEstimate(savings);
  const switchingOn = {
    ...bothSides(inForceAmong(savings.policies), savings),
    set: withLongNames({ WARMING_ENABLED: true }),
  };
  return those(
    hasEstimate && !subject.settings.WARMING_ENABLED && option("Switching warming on", switchingOn),
    listingDates(savings),
    hasEstimate && otherChances(savings, subject),
    !savings.is_floor && otherTtls(savings),
    (hasEstimate || savings.is_floor) && looserLimits(replayed, subject),
  );
}

/** A MIN_CHANCE that spares at least as much as the one that is judged, for clearly less. */
export function freeGain(savings: WarmingSavings): Advice | undefined {
  const judged = inForceAmong(savings.policies);
  const better = inChanceOrder(savings.policies).find(
    ({ min_chance, waiting_saved, page_waiting_saved, cost }) =>
      min_chance &&
      cost < 0.9 * judged.cost &&
      waiting_saved >= judged.waiting_saved &&
      page_waiting_saved >= judged.page_waiting_saved,
  );
  if (!better?.min_chance || whyNoEstimate(savings)) return undefined;
  return {
    kind: "gain",
    text: `A MIN_CHANCE of ${better.min_chance} would save as much, ${IF_SHARED}, with warms that take ${wholePercent(1 - better.cost / judged.cost)} less time.`,
    set: withLongNames({ MIN_CHANCE: better.min_chance }),
  };
}
