// What warming would save and cost, under the policy in force and under others.

import { DAY, epochSeconds, HOUR, SECOND } from "../../runtime/time.ts";
import { counted, duration, percent, when, wholePercent } from "../../runtime/words.ts";
import { usualLife } from "../application/life.ts";
import type { Profile } from "../application/profile.ts";
import type { Reader } from "../demand/reader.ts";
import { lookbackStart } from "../demand/spans.ts";
import type { WarmingSettings } from "../settings.ts";
import type { LoggedVariant } from "./cache-model.ts";
import type { LoggedRequests } from "./logged-requests.ts";
import { readRequests } from "./logged-requests.ts";
import type { Rehearsal } from "./rehearsal.ts";
import { rehearse } from "./rehearsal.ts";

export const DEFAULT_SAVINGS_DAYS = 28;
export const MAX_SAVINGS_DAYS = 120;
/** 0 is the hourly policy. */
const MIN_CHANCES = [0, 0.02, 0.05, 0.1, 0.2];

export interface Policy {
  /** Null for no warming. */
  min_chance: number | null;
  in_force: boolean;
  /** The share of users' waiting that goes. */
  waiting_saved: number;
  /** The warms' query time over the users' own with no warming. */
  cost: number;
  /** The share of warms that someone reads. */
  read: number;
  waiting_saved_hours: number;
  warm_hours: number;
  warms: number;
  /** Warms that were due, and did not fit in their pass's budget. */
  over_budget: number;
}

export interface WarmingSavings {
  /** The stretch that was scored, and users' requests and their waiting in it with no warming. */
  from: Date;
  to: Date;
  requests: number;
  waiting_hours: number;
  hits: "seen" | "unseen";
  /** The share of the log's requests that was rehearsed. Counts and hours are scaled up from it. */
  sampled_share: number;
  policies: Policy[];
  notes: string[];
}

export interface SavingsQuestion {
  until: Date;
  days: number;
  hits?: WarmingSavings["hits"];
  progress(text: string): void;
  /** Hears, in epoch seconds, of each request that is scored and each warm of the policy in force. */
  onTime?(kind: "request" | "warm", time: number): void;
  /** Hears of each warm of the policy in force, with its query. */
  onWarm?(warm: { time: Date; project_id: string; query: string }): void;
}

/** Undefined if the log has no request in those days. */
export async function measureWarmingSavings(
  reader: Reader,
  settings: WarmingSettings,
  question: SavingsQuestion,
): Promise<WarmingSavings | undefined> {
  const { progress, onWarm, onTime } = question;
  const until = epochSeconds(question.until);
  progress("Reading the query log");
  const logged = await readRequests(
    reader,
    settings,
    [lookbackStart(question.days, question.until), until],
    Boolean(onWarm),
  );
  const log = logged.variants;
  if (!log.length) return undefined;

  const first = log.reduce((least, { requests }) => Math.min(least, requests[0]?.[0] ?? until), until);
  const afterLookback = first + settings.WEB_ANALYTICS_WARMING_DAYS * 86_400;
  const isShort = until - afterLookback < 86_400;
  const from = isShort ? Math.floor((first + until) / 2) : afterLookback;
  const hits = question.hits ?? (logged.has_hits ? "seen" : "unseen");
  const share = log.reduce((sum, { requests }) => sum + requests.length, 0) / logged.requests;
  const life = usualLife(reader.profile, settings);
  const rehearsal: Rehearsal = { log, hitsSeen: hits === "seen", life, from, until, models: new Map() };
  const scaled = {
    ...settings,
    WEB_ANALYTICS_WARMING_MAX_SHAPES: Math.ceil(settings.WEB_ANALYTICS_WARMING_MAX_SHAPES * share),
    WEB_ANALYTICS_WARMING_BUDGET_SECONDS: settings.WEB_ANALYTICS_WARMING_BUDGET_SECONDS * share,
    WEB_ANALYTICS_WARMING_MAX_REQUESTS: Math.ceil(settings.WEB_ANALYTICS_WARMING_MAX_REQUESTS * share),
  };

  if (onTime) for (const { requests } of log) for (const [time] of requests) if (time >= from) onTime("request", time);
  const cold = await rehearse(rehearsal, { ...scaled, WEB_ANALYTICS_WARMING_ENABLED: false });
  const hours = (ms: number): number => ms / HOUR / share;
  const score = (min_chance: number | null, tally: typeof cold): Policy => ({
    min_chance,
    in_force: min_chance === settings.WEB_ANALYTICS_WARMING_MIN_CHANCE,
    waiting_saved: (cold.waiting_ms - tally.waiting_ms) / (cold.waiting_ms || 1),
    cost: cold.waiting_ms ? tally.warm_ms / cold.waiting_ms : 0,
    read: tally.warms_read / (tally.warms || 1),
    waiting_saved_hours: hours(cold.waiting_ms - tally.waiting_ms),
    warm_hours: hours(tally.warm_ms),
    warms: Math.round(tally.warms / share),
    over_budget: Math.round(tally.over_budget / share),
  });
  const policies = [score(null, cold)];
  const chances = [...new Set([...MIN_CHANCES, settings.WEB_ANALYTICS_WARMING_MIN_CHANCE])].sort((a, b) => a - b);
  for (const [index, chance] of chances.entries()) {
    const inForce = chance === settings.WEB_ANALYTICS_WARMING_MIN_CHANCE;
    // The hourly policy is the baseline, and those who run it have neither a holdout nor a budget.
    const asPublished = !chance &&
      !inForce && {
        WEB_ANALYTICS_WARMING_HOLDOUT_SHARE: 0,
        WEB_ANALYTICS_WARMING_BUDGET_SECONDS: Infinity,
        WEB_ANALYTICS_WARMING_MAX_REQUESTS: 0,
      };
    const tally = await rehearse(
      // With hits unseen each policy must learn for itself, which is most of the work.
      { ...rehearsal, learnEvery: inForce || rehearsal.hitsSeen ? 0 : 86_400 },
      {
        ...scaled,
        WEB_ANALYTICS_WARMING_ENABLED: true,
        WEB_ANALYTICS_WARMING_MIN_CHANCE: chance,
        ...asPublished,
      },
      {
        onSelection: (time) =>
          progress(
            `Rehearsing the passes: policy ${index + 1} of ${chances.length}, ${when(new Date(time * SECOND)).slice(0, 10)}`,
          ),
        onWarm(time, { project_id, query }) {
          if (!inForce) return;
          onTime?.("warm", time);
          onWarm?.({ time: new Date(time * SECOND), project_id, query });
        },
      },
    );
    policies.push(score(chance, tally));
  }
  const found = {
    from: new Date(from * SECOND),
    to: question.until,
    requests: Math.round(cold.requests / share),
    waiting_hours: hours(cold.waiting_ms),
    hits,
    sampled_share: share,
    policies,
  };
  return {
    ...found,
    notes: [
      describeLives(log, reader.profile, settings),
      ...caveats(found, logged, settings, isShort ? until - first : undefined),
    ],
  };
}

export function inForceAmong(policies: Policy[]): Policy {
  return policies.reduce((found, policy) => (policy.in_force ? policy : found));
}

/** The figures depend on this more than on anything else, and nothing checks it against the log. */
function describeLives(log: LoggedVariant[], { fresh }: Profile, settings: WarmingSettings): string {
  const lives = [...new Set(log.map(({ life }) => life))].sort((a, b) => a - b);
  let source = fresh.length ? "as the profile says" : "since the profile does not say";
  if (settings.WEB_ANALYTICS_WARMING_FRESH_SECONDS) source = "as FRESH_SECONDS says";
  return `This assumes that your cache keeps a result for ${lives.map((life) => duration(life * SECOND)).join(" or ")}, ${source}. For another life, add --set WEB_ANALYTICS_WARMING_FRESH_SECONDS=N.`;
}

/** What the figures lack. `shortSpan` is the log's length, if it was too short to start a lookback in. */
function caveats(
  savings: Omit<WarmingSavings, "notes">,
  logged: LoggedRequests,
  settings: WarmingSettings,
  shortSpan: number | undefined,
): string[] {
  const { variants } = logged;
  const untimed = variants.filter(({ requests }) => requests.every(([, ms]) => !ms)).length;
  const last = variants.reduce((latest, { requests }) => Math.max(latest, requests.at(-1)?.[0] ?? 0), 0) * SECOND;
  const inForce = inForceAmong(savings.policies);
  return [
    shortSpan !== undefined &&
      `The log has only ${duration(shortSpan * SECOND)} of requests, too little for a lookback of ${counted(settings.WEB_ANALYTICS_WARMING_DAYS, "day")} and a day to score. So its second half is scored, and the forecast, knowing less, warms less than it would.`,
    untimed === variants.length &&
      "The log has no query_duration_ms, so every query counts as one second: the shares are of requests, and the hours are not real. Export that column for your own times.",
    untimed > 0 &&
      untimed < variants.length &&
      `${counted(untimed, "variant")} of ${variants.length.toLocaleString("en-US")} had no duration in the log. Each counts as one second.`,
    savings.sampled_share < 1 &&
      `The log is very large, so it is sampled by project: ${new Set(variants.map(({ project_id }) => project_id)).size.toLocaleString("en-US")} of ${counted(logged.projects, "project")}, with ${percent(savings.sampled_share)} of the requests. The budget and the cut are scaled to match, and the hours back up.`,
    savings.to.getTime() - last > 3 * DAY &&
      `The last request is from ${when(new Date(last))}. If the log was exported then, the warms after it count as waste: add --now ${new Date(last).toISOString()}.`,
    savings.hits === "unseen" &&
      "The forecast does not see cache hits here. To find what logging them would gain, run `savings` with --hits seen.",
    !logged.has_hits &&
      logged.has_warms &&
      "The log holds our own warms but no hits, so it lacks the requests that those warms answered, and the saving is understated. `forerunner status` has the measured payoff.",
    inForce.over_budget > 0 &&
      `${counted(inForce.over_budget, "due warm")} did not fit in WEB_ANALYTICS_WARMING_BUDGET_SECONDS${settings.WEB_ANALYTICS_WARMING_MAX_REQUESTS ? " or WEB_ANALYTICS_WARMING_MAX_REQUESTS" : ""}.`,
  ].filter((note) => note !== false);
}

/** The verdict, for someone who will read nothing else. */
export function describeWarmingSavings({ from, to, policies, waiting_hours }: WarmingSavings): string {
  const [inForce, hourly] = [inForceAmong(policies), policies.find(({ min_chance }) => min_chance === 0)];
  const over = `over ${duration(to.getTime() - from.getTime())}`;
  if (!waiting_hours) return `Nobody waited for a query ${over}, so there is nothing for warming to save.`;
  if (!inForce.warms)
    return `Warming would have done nothing ${over}: no query was both slow enough and likely enough to be asked for. Users waited ${duration(waiting_hours * HOUR)}.`;
  const times = (policy: Policy): string => `${policy.cost.toFixed(1)} times`;
  return (
    `Warming would have spared users ${wholePercent(inForce.waiting_saved)} of their waiting ${over} (${duration(inForce.waiting_saved_hours * HOUR)} of ${duration(waiting_hours * HOUR)}), ` +
    `for ${duration(inForce.warm_hours * HOUR)} of query time, ${times(inForce)} their own.` +
    (hourly && hourly !== inForce
      ? ` Warming everything every hour would spare ${wholePercent(hourly.waiting_saved)}, for ${times(hourly)}.`
      : "")
  );
}
