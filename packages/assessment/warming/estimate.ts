// What a replay of the log says that warming would spare, under the settings that are judged.

import { counted, duration, when, wholePercent } from "../../presentation/words.ts";
import { HOUR } from "../../runtime/time.ts";
import { describeTtls } from "../../warming/forecast/ttl/describe.ts";
import { IF_SHARED } from "../../warming/payoff/payoff.ts";
import type { Policy } from "../../warming/replay/policies.ts";
import { inForceAmong } from "../../warming/replay/policies.ts";
import type { WarmingSavings } from "../../warming/replay/savings.ts";
import type { Topic } from "../outline.ts";
import { those } from "../outline.ts";
import type { Subject } from "../subject.ts";
import type { Replayed } from "./replayed.ts";

export const ESTIMATE = "Warming";

/** Undefined if the replay's figures hold. If they do not, only the JSON has them. */
export function whyNoEstimate({ is_floor, cache, fit }: WarmingSavings): string | undefined {
  if (is_floor)
    return "Warming is already on and cache hits are not logged, so the log lacks the very requests that warming has served.";
  if (!cache.life_seconds) return "Without a cache, warming can save nothing.";
  // A log with no cache behind it has every request, so it can show what a cache of FRESH_SECONDS would do.
  if (fit?.fits === false && cache.log_shows !== 0) return "It takes a log that fits one shared cache.";
  return undefined;
}

/** Waiting is counted for people. If the log has none, the query time of machines stands in for it. */
function isOfMachines({ page_waiting_hours, machines }: WarmingSavings): boolean {
  return page_waiting_hours === 0 && machines.variants > 0;
}

export function sparedBy(
  policy: Pick<Policy, "waiting_saved" | "page_waiting_saved">,
  savings: WarmingSavings,
): number {
  return isOfMachines(savings) ? policy.waiting_saved : policy.page_waiting_saved;
}

export function whatIsSpared(savings: WarmingSavings): string {
  return isOfMachines(savings) ? "query time for machines" : "waiting for pages";
}

/** A warm can expire sooner than the user's own result would have, so warming can also add a little to the waiting. */
export function lessOrMore(spared: number, format = wholePercent): string {
  const size = format(Math.abs(spared));
  return `${size} ${spared < 0 && size !== format(0) ? "more" : "less"}`;
}

export function hoursInWords(hours: number): string {
  return duration(hours * HOUR);
}

export function describeCost({ cost }: Pick<Policy, "cost">, { has_durations }: WarmingSavings): string {
  return has_durations
    ? `warms that take ${cost.toFixed(1)} times as long as users' own queries`
    : `${cost.toFixed(1)} warms for each of users' own queries`;
}

function describeMachines({ machines, waiting_hours, page_waiting_hours }: WarmingSavings): string | false {
  const share = wholePercent(machines.waiting_hours / waiting_hours);
  return (
    machines.waiting_hours > 0 &&
    `${page_waiting_hours ? `${share} of the query time is` : "All the requests are"} from machines, such as screens that refresh all day or scheduled jobs. Their queries are warmed too, but no person waits for them.`
  );
}

function describeHours(savings: WarmingSavings): string | false {
  const { page_waiting_hours: before, has_durations, policies } = savings;
  const { page_waiting_saved_hours: saved, warm_hours, warms } = inForceAmong(policies);
  return (
    has_durations &&
    before > 0 &&
    `People would wait ${hoursInWords(before - saved)} in place of ${hoursInWords(before)}, for ${counted(warms, "warm")} that take ${hoursInWords(warm_hours)}, ${IF_SHARED}.`
  );
}

/** A narrower range says nothing that a reader would not assume of any estimate. */
const WIDE_RANGE = 0.05;

function describeRange({ page_waiting_saved_range: [low, high] }: Policy): string | false {
  return (
    high - low >= WIDE_RANGE &&
    `The log lacks the requests that the cache answered, so even ${IF_SHARED}, the waiting may be anywhere from ${lessOrMore(low)} to ${lessOrMore(high)}.`
  );
}

export function estimateOf({ savings, ttls }: Replayed, { settings }: Subject): Topic {
  const { policies, cause, from, to, requests, untagged, large_projects } = savings;
  const assumptions = those(untagged?.note, ...savings.notes);
  const reason = whyNoEstimate(savings);
  if (reason) return { title: ESTIMATE, finding: `No estimate. ${reason}`, notes: assumptions };

  const judged = inForceAmong(policies);
  const machines = describeMachines(savings);
  const condition = `${settings.WARMING_ENABLED ? "" : " once warming is on"}, ${IF_SHARED}`;
  const rest = (isOfMachines(savings) && machines) || cause || `The price is ${describeCost(judged, savings)}.`;
  return {
    title: ESTIMATE,
    figure: lessOrMore(sparedBy(judged, savings)),
    finding: `${whatIsSpared(savings)}${condition}. ${rest}`,
    notes: those(
      isOfMachines(savings) ? cause : machines,
      describeHours(savings),
      "The log cannot prove that the cache is shared. If each user has their own, warming saves nothing.",
      describeRange(judged),
      ...large_projects.map(
        ({ project_id, page_share, share }) =>
          `Project ${project_id} has ${wholePercent(page_share)} of the gain in waiting, and ${wholePercent(share)} of the gain in query time.`,
      ),
      `The estimate replays ${counted(requests, "request")}, from ${when(from)} to ${when(to)}, against a simulated cache.`,
      describeTtls(ttls),
      ...assumptions,
    ),
  };
}
