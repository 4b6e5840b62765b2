// What the log shows to be wrong with the application's cache or its queries. No setting of ours makes up for these.

import { wholePercent } from "../../presentation/words.ts";
import { ttlInWords } from "../../warming/forecast/ttl/describe.ts";
import { describeUnrounded } from "../../warming/ingest/date-fields.ts";
import { USUAL_CAUSES } from "../../warming/payoff/missed.ts";
import { inForceAmong } from "../../warming/replay/policies.ts";
import type { WarmingSavings } from "../../warming/replay/savings.ts";
import type { Topic } from "../outline.ts";
import { those } from "../outline.ts";
import type { LogSavings } from "./replayed.ts";

/** Most logs have a few queries with dates. They are an obstacle once they keep this share of the query time from warming. */
const COSTLY_DATES = 0.05;

export function cacheMisfit({ fit, cache }: Pick<WarmingSavings, "fit" | "cache">): Topic | undefined {
  if (fit?.fits !== false) return undefined;
  const share = `${wholePercent(fit.recomputed_share)} of people's query time`;
  if (cache.log_shows === 0)
    return {
      title: "Cache",
      finding: "The log shows no result cache, so a warm would be thrown away.",
      notes: [
        `In the median project, ${share} went on a query that had run shortly before. A TTL under 5 minutes looks the same, and so do many forced refreshes.`,
        "Warming needs one cache that all users and servers share. examples/cachified has one.",
      ],
    };
  return {
    title: "Cache",
    finding: `The log does not fit one shared cache with a TTL of ${ttlInWords(cache.life_seconds)}. In the median project, ${share} went on results that it should still have had.`,
    notes: [USUAL_CAUSES],
  };
}

function unlistedDates({ with_dates, date_fields, policies }: LogSavings): Topic | undefined {
  if (!with_dates || with_dates.waiting_saved < inForceAmong(policies).waiting_saved + COSTLY_DATES) return undefined;
  return {
    title: "Dates",
    finding: "The queries hold dates that move, so each day's query is a new one, which no earlier request predicts.",
    notes: [`Add "dates": ${JSON.stringify(date_fields)} to the profile. A warm then carries today's dates.`],
  };
}

export function obstaclesIn(savings: LogSavings): Topic[] {
  const unrounded = describeUnrounded(savings.unrounded_share);
  return those(cacheMisfit(savings), unlistedDates(savings), unrounded ? { title: "Times", finding: unrounded } : null);
}
