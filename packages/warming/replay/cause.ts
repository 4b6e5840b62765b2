// Why warming would save next to nothing.

import { counted, wholePercent } from "../../presentation/words.ts";
import { PASS_PERIOD } from "../forecast/timing.ts";
import { ttlInWords } from "../forecast/ttl/describe.ts";
import type { WarmingSettings } from "../settings.ts";
import type { LoggedVariant } from "./cache-model.ts";
import type { Policy } from "./policies.ts";
import type { Replay } from "./replay.ts";

const NEXT_TO_NOTHING = 0.02;
/** A cause must account for this share of the query time. */
const MOST = 0.7;

/** Null if the policy saves more than that. */
export function causeOfNoSaving(policy: Policy, { log, ttl, from }: Replay, settings: WarmingSettings): string | null {
  if (policy.waiting_saved >= NEXT_TO_NOTHING) return null;
  const { MIN_WAIT_MS: minWait, MIN_QUERY_COUNT: minCount } = settings;
  const requests = log.flatMap((variant) =>
    variant.requests.filter(({ time }) => time >= from).map(({ ms }) => ({ variant, ms })),
  );
  const shareOf = (test: (request: { variant: LoggedVariant; ms: number }) => boolean): number =>
    requests.filter(test).reduce((sum, { ms }) => sum + ms, 0) / requests.reduce((sum, { ms }) => sum + ms, 0);
  const [fast, rare] = [
    shareOf(({ ms }) => ms < minWait),
    shareOf(({ variant }) => variant.requests.length <= minCount),
  ];

  if (!requests.length) return "Nobody asked for a query in the days that were scored.";
  if (!ttl) return "The application keeps no result, so a warm would be thrown away. Give it a cache first.";
  if (policy.over_budget > policy.warms)
    return "Most warms do not fit in an hour's budget (BUDGET_SECONDS or MAX_REQUESTS).";
  if (fast >= MOST)
    return `${wholePercent(fast)} of the query time is in queries that take under ${minWait} ms, which are not warmed (MIN_WAIT_MS).`;
  if (rare >= MOST)
    return `${wholePercent(rare)} of the query time is in queries that are not asked for again after the ${counted(minCount, "request")} that it takes to be warmed (MIN_QUERY_COUNT).`;
  if (ttl < PASS_PERIOD / 2)
    return `Results last only ${ttlInWords(ttl)}, and warms are made once an hour, so most expire before anyone asks.`;
  return "The queries are not asked for at times that are regular enough to foresee.";
}
