// The savings in words, for someone who will read nothing else. The terminal and the report share them.

import { HOUR } from "../../runtime/time.ts";
import { counted, duration, wholePercent } from "../../runtime/words.ts";
import { describeUnrounded } from "../../warming/demand/date-fields.ts";
import { lifeInWords } from "../../warming/lives/describe.ts";
import type { Policy } from "../../warming/rehearsal/policies.ts";
import { inForceAmong } from "../../warming/rehearsal/policies.ts";
import type { WarmingSavings } from "../../warming/rehearsal/savings.ts";
import type { LogSavings } from "./findings.ts";

export const WHY_A_FLOOR =
  "Warming is already on, and the application does not log cache hits, so the requests that warming answered are missing from the log. The rehearsal is therefore only a floor, and no advice is taken from it.";

export function hoursInWords(hours: number): string {
  return duration(hours * HOUR);
}

/** What a cache would do for an application that has none. */
export function describeCacheFirst({ lives, has_durations }: WarmingSavings): string {
  const steps = lives.map(
    ({ seconds, cache_alone, with_warming }) =>
      `${wholePercent(cache_alone ?? 0)} at a life of ${lifeInWords(seconds)} (${wholePercent(with_warming ?? 0)} with warming)`,
  );
  return `A cache comes first: without one, warming saves nothing. A cache would spare this much of the logged ${has_durations ? "query time" : "requests"}: ${steps.join(", ")}.`;
}

/** Undefined if the log hides nothing that would show in a whole percentage. */
export function describeRange({ page_waiting_saved_range: range }: Policy): string | undefined {
  const [low, high] = range.map(wholePercent);
  if (low === high) return undefined;
  return `The requests that the cache answered are not in the log, so the share may be anywhere from ${low} to ${high}.`;
}

export function describeMachines({ machines, waiting_hours }: WarmingSavings): string | undefined {
  if (!machines.waiting_hours) return undefined;
  return `Machines are counted apart from people: ${counted(machines.variants, "query variant")} that ${machines.variants === 1 ? "is" : "are"} asked for around the clock took ${wholePercent(machines.waiting_hours / waiting_hours)} of the query time.`;
}

/** Undefined unless they are over a tenth of people's waiting. */
export function describeJobs({ by_the_clock_hours: hours, page_waiting_hours }: WarmingSavings): string | undefined {
  if (hours <= page_waiting_hours / 10) return undefined;
  return `Of that waiting, ${hoursInWords(hours)} is for queries that start at the same second each day. If those are jobs, people are spared up to that much less; give them a tag for the profile's \`ignore\`.`;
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
  if (!cache.life_seconds) return describeCacheFirst(savings);

  const hours = ` (${hoursInWords(inForce.page_waiting_saved_hours)} of ${hoursInWords(page_waiting_hours)})`;
  const people = `${wholePercent(inForce.page_waiting_saved)} of their waiting for pages ${over}${has_durations ? hours : ""}`;
  if (is_floor) return `${WHY_A_FLOOR} It spares people ${people}.`;
  if (cause) return `Warming would have saved next to nothing ${over}. ${cause}`;
  const times = (policy: Policy): string => `${policy.cost.toFixed(1)} times`;
  return [
    `Warming would have spared people ${people}.`,
    has_durations
      ? `Its warms would have taken ${hoursInWords(inForce.warm_hours)} of query time, ${times(inForce)} what users' own queries take.`
      : `It would have run ${times(inForce)} as many queries as users' own misses do.`,
    has_durations && describeJobs(savings),
    describeRange(inForce),
    hourly &&
      hourly !== inForce &&
      `Warming everything every hour would spare ${wholePercent(hourly.page_waiting_saved)}, for ${times(hourly)}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

/** Undefined unless logging hits could gain something. */
export function describeUnseenHits({ hits, cache, is_floor }: WarmingSavings): string | undefined {
  if (hits === "seen" || !cache.life_seconds || is_floor) return undefined;
  return "The forecast does not see cache hits here. To find what logging them would gain, run `savings` with --hits seen.";
}

/** What the queries' texts mean for the figures: dates that move, times that are not rounded, or a lack of tags. */
export function describeQueryTexts({ date_fields, with_dates, unrounded_share, untagged }: LogSavings): string[] {
  const saves = with_dates?.lives
    ? `a cache of 1 hour with warming would spare ${wholePercent(with_dates.lives[1]?.with_warming ?? 0)} of the query time`
    : `warming would spare people ${wholePercent(with_dates?.page_waiting_saved ?? 0)} of their waiting`;
  return [
    with_dates &&
      `These queries hold dates that move, so each day's is new and is never warm. With "dates": ${JSON.stringify(date_fields)} in the profile, ${saves}.`,
    describeUnrounded(unrounded_share),
    untagged?.note,
  ].filter((sentence) => typeof sentence === "string");
}
