// What a user could change about warming, each with its gain and its price.

import type { Advice } from "../../presentation/advice.ts";
import { percent, wholePercent } from "../../presentation/words.ts";
import { HOUR_SECONDS } from "../../runtime/time.ts";
import { ttlInWords } from "../../warming/forecast/ttl/describe.ts";
import { isSameTtl } from "../../warming/forecast/ttl/ttls.ts";
import { IF_SHARED } from "../../warming/payoff/payoff.ts";
import type { Policy } from "../../warming/replay/policies.ts";
import { inForceAmong } from "../../warming/replay/policies.ts";
import type { WarmingSavings } from "../../warming/replay/savings.ts";
import { userName, withUserNames } from "../../warming/settings.ts";
import type { Topic } from "../outline.ts";
import { option, those } from "../outline.ts";
import type { Subject } from "../subject.ts";
import { labelOf } from "../subject.ts";
import { leftOutTable } from "../tables.ts";
import { describeCost, hoursInWords, lessOrMore, sparedBy, whatIsSpared, whyNoEstimate } from "./estimate.ts";
import type { LogSavings, Replayed } from "./findings.ts";

/** From no warming to the most. */
export function inChanceOrder(policies: Policy[]): Policy[] {
  return policies.toSorted((a, b) => (b.min_chance ?? 2) - (a.min_chance ?? 2));
}

export function policyName({ min_chance }: Policy): string {
  if (min_chance === null) return "no warming";
  return min_chance ? String(min_chance) : "0, every hour";
}

function bothSides(policy: Pick<Policy, "waiting_saved" | "page_waiting_saved" | "cost">, savings: WarmingSavings) {
  return {
    gain: `an estimated ${lessOrMore(sparedBy(policy, savings))} ${whatIsSpared(savings)} than with no warming, ${IF_SHARED}`,
    price: `warms that take ${describeCost(policy, savings)}`,
  };
}

function otherChances(savings: WarmingSavings, subject: Subject): Topic {
  const label = labelOf(subject, subject.settings.WARMING_ENABLED, userName("MIN_CHANCE"));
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
function otherTtls({ lives, cache, has_durations }: WarmingSavings): Topic | false {
  const rows = lives.flatMap(({ seconds, cache_alone, with_warming }) => {
    const isShorter = seconds < cache.life_seconds && !isSameTtl(seconds, cache.life_seconds);
    if (isShorter || cache_alone === null || with_warming === null) return [];
    return [[ttlInWords(seconds), lessOrMore(cache_alone, percent), lessOrMore(with_warming, percent)]];
  });
  const [title, change] = cache.life_seconds
    ? ["Keeping results longer", "A longer TTL"]
    : ["Adding a cache", "A cache"];
  return (
    rows.length > 0 && {
      title,
      finding: `${change} cuts users' ${has_durations ? "query time" : "queries"}, ${IF_SHARED}, at the price of results as old as the TTL. These are estimates, against today's with no warming.`,
      table: [["TTL", "the cache alone", "with warming"], rows],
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

/** A smaller share of the requests is not worth a table. */
const WORTH_SHOWING = 0.01;

function higherLimits({ limits, savings }: Replayed, { settings }: Subject): Topic | false {
  const shares = [
    ...limits.left_out.map(({ demand_share }) => demand_share),
    limits.rare_variants_share,
    savings.too_fast_share,
  ];
  const [head, rows] = leftOutTable(limits);
  const values = (["MIN_QUERY_COUNT", "MAX_SHAPES_PER_PROJECT", "MAX_SHAPES", "MIN_WAIT_MS"] as const).map(
    (key) => `${key} is ${settings[key].toLocaleString("en-US")}`,
  );
  return (
    Math.max(...shares) >= WORTH_SHOWING && {
      title: "Loosening the limits",
      finding:
        "These shares of the logged requests are never warmed. A looser limit lets some of them in, at the price of more warms; --set gives an estimate of both.",
      table: [head, [...rows, ["too fast to be worth it (MIN_WAIT_MS)", "-", "-", percent(savings.too_fast_share)]]],
      notes: [
        `Here ${values.join(", ")}. A shape is a project's query with any date range, and a variant is one exact form of it. A request that is too fast may also be in another row.`,
      ],
    }
  );
}

export function warmingOptions(replayed: Replayed, subject: Subject): Topic[] {
  const { savings } = replayed;
  const hasEstimate = !whyNoEstimate(savings);
  const switchingOn = {
    ...bothSides(inForceAmong(savings.policies), savings),
    set: withUserNames({ WARMING_ENABLED: true }),
  };
  return those(
    hasEstimate && !subject.settings.WARMING_ENABLED && option("Switching warming on", switchingOn),
    listingDates(savings),
    hasEstimate && otherChances(savings, subject),
    !savings.is_floor && otherTtls(savings),
    savings.cache.life_seconds > 0 && higherLimits(replayed, subject),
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
    text: `A MIN_CHANCE of ${better.min_chance} would spare as much, ${IF_SHARED}, with warms that take ${wholePercent(1 - better.cost / judged.cost)} less time.`,
    set: withUserNames({ MIN_CHANCE: better.min_chance }),
  };
}
