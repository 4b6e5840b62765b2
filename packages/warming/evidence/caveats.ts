// What a rehearsal's figures lack.

import { DAY, SECOND } from "../../runtime/time.ts";
import { counted, duration, percent, when } from "../../runtime/words.ts";
import { isSameLife } from "../lives/lives.ts";
import type { WarmingSettings } from "../settings.ts";
import type { LoggedRequests } from "./logged-requests.ts";
import { inForceAmong } from "./policies.ts";
import type { WarmingSavings } from "./savings.ts";

/** `shortSpan` is the log's length, if it was too short to start a lookback in. */
export function caveatsOf(
  savings: Omit<WarmingSavings, "notes">,
  { variants, untimed, projects }: LoggedRequests,
  settings: WarmingSettings,
  shortSpan: number | undefined,
): string[] {
  const last = variants.reduce((latest, { requests }) => Math.max(latest, requests.at(-1)?.time ?? 0), 0) * SECOND;
  const inForce = inForceAmong(savings.policies);
  const { life_seconds, log_shows } = savings.cache;
  return [
    log_shows !== null &&
      log_shows > life_seconds &&
      !isSameLife(life_seconds, log_shows) &&
      "The life that is used is shorter than the log's own, so the log lacks some of the misses that it would have.",
    shortSpan !== undefined &&
      `The log has only ${duration(shortSpan * SECOND)} of requests, too little for a lookback of ${counted(settings.WEB_ANALYTICS_WARMING_DAYS, "day")} and a day to score. So its second half is scored, and the forecast, knowing less, warms less than it would.`,
    untimed === variants.length &&
      "The log has no query_duration_ms, so every query counts as one second: the shares are of requests, and the hours are not real. Export that column for your own times.",
    untimed > 0 &&
      untimed < variants.length &&
      `${counted(untimed, "variant")} of ${variants.length.toLocaleString("en-US")} had no duration in the log. Each counts as one second.`,
    savings.sampled_share < 1 &&
      `The log is very large, so it is sampled by project: ${new Set(variants.map(({ project_id }) => project_id)).size.toLocaleString("en-US")} of ${counted(projects, "project")}, with ${percent(savings.sampled_share)} of the requests. The budget and the cut are scaled to match, and the hours back up.`,
    savings.to.getTime() - last > 3 * DAY &&
      `The last request is from ${when(new Date(last))}. If the log was exported then, the warms after it count as waste: add --now ${new Date(last).toISOString()}.`,
    savings.hits === "unseen" &&
      life_seconds > 0 &&
      !savings.is_floor &&
      "The forecast does not see cache hits here. To find what logging them would gain, run `savings` with --hits seen.",
    inForce.over_budget > 0 &&
      `${counted(inForce.over_budget, "due warm")} did not fit in WEB_ANALYTICS_WARMING_BUDGET_SECONDS${settings.WEB_ANALYTICS_WARMING_MAX_REQUESTS ? " or WEB_ANALYTICS_WARMING_MAX_REQUESTS" : ""}.`,
  ].filter((note) => note !== false);
}
