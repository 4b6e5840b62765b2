// What makes a replay's figures less sure than they look.

import { counted, duration, percent, when } from "../../presentation/words.ts";
import { DAY, SECOND } from "../../runtime/time.ts";
import { isSameTtl } from "../../warming/forecast/ttl/ttls.ts";
import { describeDateBreaks } from "../../warming/ingest/date-breaks.ts";
import { describeFlaws } from "../../warming/ingest/flaws.ts";
import type { Trace } from "../../warming/ingest/trace.ts";
import { inForceAmong } from "../../warming/replay/policies.ts";
import type { Replay } from "../../warming/replay/replay.ts";
import type { WarmingSavings } from "../../warming/replay/savings.ts";
import { countUntimed } from "../../warming/replay/savings.ts";
import type { WarmingSettings } from "../../warming/settings.ts";

interface Grounds {
  trace: Trace;
  replay: Replay;
  settings: WarmingSettings;
  now: Date;
}

/** A long weekend may pass with no request. */
const LONGEST_LULL = 3 * DAY;

function aboutItsEnd({ replay, now }: Grounds): string | false {
  const until = new Date(replay.until * SECOND);
  const last = new Date(
    replay.log.reduce((latest, { requests }) => Math.max(latest, requests.at(-1)?.time ?? 0), 0) * SECOND,
  );
  if (until.getTime() - last.getTime() > LONGEST_LULL)
    return `The last request is from ${when(last)}, and every warm since then counts as waste. If the log was exported then, add --now ${last.toISOString()}.`;
  const age = now.getTime() - until.getTime();
  return age > LONGEST_LULL && `The log ended ${duration(age)} ago, so this is how things stood at ${when(until)}.`;
}

export function caveatsOf(savings: WarmingSavings, grounds: Grounds): string[] {
  const { trace, replay, settings } = grounds;
  const { variants, projects } = trace;
  const { shortSpan } = replay;
  const untimed = countUntimed(trace);
  const { over_budget } = inForceAmong(savings.policies);
  const { life_seconds, log_shows } = savings.cache;
  const sampledProjects = new Set(variants.map(({ project_id }) => project_id)).size;
  const { BUDGET_SECONDS: seconds, MAX_REQUESTS: requests } = settings;
  const budget = `${duration(seconds * SECOND)} of query time (BUDGET_SECONDS)${requests ? ` and ${counted(requests, "request")} (MAX_REQUESTS)` : ""}`;
  return [
    !savings.has_durations &&
      "The log has no query_duration_ms, so every query counts the same, and the shares are of requests and not of time. Export that column to get times.",
    savings.has_durations &&
      untimed > 0 &&
      `${untimed.toLocaleString("en-US")} of ${variants.length.toLocaleString("en-US")} distinct queries had no duration in the log. Each counts as one second.`,
    ...describeFlaws(trace.flaws),
    aboutItsEnd(grounds),
    ...describeDateBreaks(trace),
    log_shows !== null &&
      log_shows > life_seconds &&
      !isSameTtl(life_seconds, log_shows) &&
      "The application's cache had a longer TTL than the one that is assumed here, so the log lacks some of the misses that the shorter TTL would cause.",
    shortSpan !== undefined &&
      `The log has only ${duration(shortSpan * SECOND)} of requests, and the forecast learns from ${counted(settings.DAYS, "day")}. So only its second half is scored, and a longer log would show a larger gain.`,
    savings.sampled_share < 1 &&
      `The log is very large, so it is sampled by project: ${sampledProjects.toLocaleString("en-US")} of ${counted(projects, "project")}, with ${percent(savings.sampled_share)} of the requests. The limits are scaled down to match, and the hours back up.`,
    over_budget > 0 && `${counted(over_budget, "warm")} would not fit in an hour's budget of ${budget}.`,
  ].filter((note) => note !== false);
}
