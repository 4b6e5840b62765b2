// The savings in words, for someone who will read nothing else. The terminal and the report share them.

import { counted, duration, wholePercent } from "../../presentation/words.ts";
import { HOUR, HOUR_SECONDS } from "../../runtime/time.ts";
import { ttlInWords } from "../../warming/forecast/ttl/describe.ts";
import { describeUnrounded } from "../../warming/ingest/date-fields.ts";
import { USUAL_CAUSES } from "../../warming/payoff/missed.ts";
import type { Policy } from "../../warming/replay/policies.ts";
import { inForceAmong } from "../../warming/replay/policies.ts";
import type { WarmingSavings } from "../../warming/replay/savings.ts";
import type { LogSavings } from "./findings.ts";

export const WHY_A_FLOOR =
  "Warming is already on, and the application does not log cache hits, so the requests that warming answered are missing from the log. The replay is therefore only a floor, and no advice is taken from it.";

export function hoursInWords(hours: number): string {
  return duration(hours * HOUR);
}

export const ONCE_FIXED = "once the cache is fixed";
export const ONLY_ONCE_FIXED = `These figures hold only ${ONCE_FIXED}.`;

export function isMisfit({ fit }: WarmingSavings): boolean {
  return fit?.fits === false;
}

/** What the policy in force spares people, or machines if the log has nobody else. */
export function describeSpared({ policies, page_waiting_hours }: WarmingSavings): string {
  const { page_waiting_saved, waiting_saved } = inForceAmong(policies);
  return page_waiting_hours === 0
    ? `machines ${wholePercent(waiting_saved)} of their query time`
    : `people ${wholePercent(page_waiting_saved)} of their waiting for pages`;
}

/** What caches of several TTLs would spare, and the shortest of them that, with warming, gets most of what the longest does. */
export function describeCaches({ lives: ttls, has_durations }: WarmingSavings): string {
  const known = ttls.filter(({ cache_alone }) => cache_alone !== null);
  const most = known.at(-1)?.with_warming ?? 0;
  const enough = known.find(({ with_warming }) => (with_warming ?? 0) >= (2 / 3) * most);
  if (!enough) return "";
  const steps = known.map(
    ({ seconds, cache_alone, with_warming }) =>
      `${wholePercent(cache_alone ?? 0)} at a TTL of ${ttlInWords(seconds)} (${wholePercent(with_warming ?? 0)} with warming)`,
  );
  return `One cache for all users and servers would spare this much of the logged ${has_durations ? "query time" : "requests"}: ${steps.join(", ")}. Start with ${ttlInWords(enough.seconds)}.`;
}

/** For a log that does not fit: what it shows, and the usual causes. */
export function describeMisfit({ fit, cache }: WarmingSavings): string {
  const share = `in the median project, ${wholePercent(fit?.recomputed_share ?? 0)} of people's query time was computed again`;
  const finding = cache.life_seconds
    ? `The log does not fit a cache that keeps results for ${ttlInWords(cache.life_seconds)}: ${share} within that TTL.`
    : `A cache comes first, since the log does not fit one: ${share} soon after the same query.`;
  return `${finding} ${USUAL_CAUSES}`;
}

/** Undefined if the log hides nothing that would show in a whole percentage. */
export function describeRange({ page_waiting_saved_range: range }: Policy): string | undefined {
  const [low, high] = range.map(wholePercent);
  if (low === high) return undefined;
  return `The requests that the cache answered are not in the log, so the share may be anywhere from ${low} to ${high}.`;
}

export function describeMachines({ machines, waiting_hours }: WarmingSavings): string | undefined {
  if (!machines.waiting_hours) return undefined;
  return `Machines are counted apart from people: ${counted(machines.variants, "query variant")} that ${machines.variants === 1 ? "is" : "are"} asked for around the clock or at regular gaps took ${wholePercent(machines.waiting_hours / waiting_hours)} of the query time.`;
}

export function describeLargeProjects({ large_projects }: WarmingSavings): string[] {
  return large_projects.map(
    ({ project_id, page_share, share }) =>
      `Project ${project_id} holds ${wholePercent(page_share)} of what people would be spared, and ${wholePercent(share)} of the query time spared.`,
  );
}

export function describeWarmingSavings(savings: WarmingSavings): string {
  const { from, to, policies, cache, cause, is_floor, page_waiting_hours, has_durations } = savings;
  const [inForce, hourly] = [inForceAmong(policies), policies.find(({ min_chance }) => min_chance === 0)];
  const over = `over ${duration(to.getTime() - from.getTime())}`;

  const hours = ` (${hoursInWords(inForce.page_waiting_saved_hours)} of ${hoursInWords(page_waiting_hours)})`;
  const people = `${wholePercent(inForce.page_waiting_saved)} of their waiting for pages ${over}${has_durations ? hours : ""}`;
  if (isMisfit(savings)) {
    const fixed = cache.life_seconds > 0 && `Only ${ONCE_FIXED} would warming spare people ${people}.`;
    return [describeMisfit(savings), describeCaches(savings), fixed].filter(Boolean).join(" ");
  }
  if (is_floor) return `${WHY_A_FLOOR} It spares people ${people}.`;
  if (cause) return `Warming would have saved next to nothing ${over}. ${cause}`;
  const times = (policy: Policy): string => `${policy.cost.toFixed(1)} times`;
  return [
    page_waiting_hours
      ? `Warming would have spared people ${people}.`
      : `Warming would have spared ${describeSpared(savings)} ${over}. No request was a person's.`,
    has_durations
      ? `Its warms would have taken ${hoursInWords(inForce.warm_hours)} of query time, ${times(inForce)} what users' own queries take.`
      : `It would have run ${times(inForce)} as many queries as users' own misses do.`,
    describeRange(inForce),
    hourly &&
      hourly !== inForce &&
      `Warming each shape's most requested variant every hour would spare ${wholePercent(hourly.page_waiting_saved)}, for ${times(hourly)}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

/** Undefined unless logging hits could gain something. */
export function describeUnseenHits(savings: WarmingSavings): string | undefined {
  if (savings.hits === "seen" || isMisfit(savings) || savings.is_floor) return undefined;
  return "The forecast does not see cache hits here. To find what logging them would gain, run `savings` with --hits seen.";
}

/** What the queries' texts mean for the figures: dates that move, times that are not rounded, or a lack of tags. */
export function describeQueryTexts(savings: LogSavings): string[] {
  const { date_fields, with_dates, unrounded_share, untagged } = savings;
  const saves = with_dates?.lives
    ? `a cache of 1 hour with warming would spare ${wholePercent(with_dates.lives.find(({ seconds }) => seconds === HOUR_SECONDS)?.with_warming ?? 0)} of the query time`
    : `warming would spare people ${wholePercent(with_dates?.page_waiting_saved ?? 0)} of their waiting`;
  return [
    with_dates &&
      `These queries hold dates that move, so each day's is new and is never warm. With "dates": ${JSON.stringify(date_fields)} in the profile, ${saves}${isMisfit(savings) ? `, ${ONCE_FIXED}` : ""}.`,
    describeUnrounded(unrounded_share),
    untagged?.note,
  ].filter((sentence) => typeof sentence === "string");
}
