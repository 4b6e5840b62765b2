// What warming would save and cost, under the policy in force and under others.

import { epochSeconds, HOUR, SECOND } from "../../runtime/time.ts";
import type { Reader } from "../demand/reader.ts";
import { lookbackStart } from "../demand/spans.ts";
import type { CacheLife, Lives } from "../lives/lives.ts";
import { cacheLife } from "../lives/lives.ts";
import type { WarmingSettings } from "../settings.ts";
import { causeOfNoSaving } from "./cause.ts";
import { caveatsOf } from "./caveats.ts";
import { readRequests } from "./logged-requests.ts";
import type { AtLife, Policy, Setup } from "./policies.ts";
import { inForceAmong, scoreLives, scorePolicies, withoutWarming, withWarming } from "./policies.ts";
import type { Waited } from "./waiting.ts";
import { groupIntoLoads } from "./waiting.ts";

export const DEFAULT_SAVINGS_DAYS = 28;
export const MAX_SAVINGS_DAYS = 120;
/** Our warms on this many days show that warming is on, and was not just tried. */
const SEVERAL_DAYS = 3;
/** A project is named if it holds more than this share of the saving. */
const LARGE_SHARE = 0.2;

export interface LargeProject {
  project_id: string;
  /** Its shares of `page_waiting_saved_hours` and of `waiting_saved_hours`. */
  page_share: number;
  share: number;
}

export interface WarmingSavings {
  /** The stretch that was scored, and users' requests in it. */
  from: Date;
  to: Date;
  requests: number;
  /** With no warming: the query time of all misses, and what people waited for pages. */
  waiting_hours: number;
  page_waiting_hours: number;
  /** The variants that are asked for around the clock, and their part of `waiting_hours`. */
  machines: { variants: number; waiting_hours: number };
  cache: CacheLife;
  hits: "seen" | "unseen";
  /** The log has our own warms on several days. */
  already_warming: boolean;
  /** It has no hits either, and so lacks the very requests that were saved. */
  is_floor: boolean;
  /** The share of the log's requests that was rehearsed. Counts and hours are scaled up from it. */
  sampled_share: number;
  policies: Policy[];
  lives: AtLife[];
  large_projects: LargeProject[];
  /** Why the policy in force saves next to nothing, if so. */
  cause: string | null;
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

function scaledTo(share: number, settings: WarmingSettings): WarmingSettings {
  return {
    ...settings,
    WEB_ANALYTICS_WARMING_MAX_SHAPES: Math.ceil(settings.WEB_ANALYTICS_WARMING_MAX_SHAPES * share),
    WEB_ANALYTICS_WARMING_BUDGET_SECONDS: settings.WEB_ANALYTICS_WARMING_BUDGET_SECONDS * share,
    WEB_ANALYTICS_WARMING_MAX_REQUESTS: Math.ceil(settings.WEB_ANALYTICS_WARMING_MAX_REQUESTS * share),
  };
}

function largeProjects({ loads, rehearsal }: Setup, cold: Waited, warmed: Waited): LargeProject[] {
  const shareOf = (index: number, of: "pages" | "queries"): number => {
    const own = (cold.projects[index]?.[of] ?? 0) - (warmed.projects[index]?.[of] ?? 0);
    const fleet = (cold[of] - warmed[of]) / rehearsal.share;
    return fleet > 0 ? own / fleet : 0;
  };
  return loads.projects
    .map(({ project_id }, index) => ({
      project_id,
      page_share: shareOf(index, "pages"),
      share: shareOf(index, "queries"),
    }))
    .filter(({ page_share, share }) => Math.max(page_share, share) > LARGE_SHARE)
    .sort((a, b) => b.share - a.share);
}

/** Undefined if the log has no request in those days. */
export async function measureWarmingSavings(
  reader: Reader,
  settings: WarmingSettings,
  lives: Lives,
  question: SavingsQuestion,
): Promise<WarmingSavings | undefined> {
  const { progress, onWarm, onTime } = question;
  const until = epochSeconds(question.until);
  const isTakenAsWhole = question.hits === "seen" && !lives.logs_hits;
  progress("Reading the query log");
  const logged = await readRequests(reader, {
    span: [lookbackStart(question.days, question.until), until],
    lives,
    keepTexts: Boolean(onWarm),
    isTakenAsWhole,
  });
  const { variants: log, share } = logged;
  if (!log.length) return undefined;

  const first = log.reduce((least, { requests }) => Math.min(least, requests[0]?.time ?? until), until);
  const afterLookback = first + settings.WEB_ANALYTICS_WARMING_DAYS * 86_400;
  const isShort = until - afterLookback < 86_400;
  const from = isShort ? Math.floor((first + until) / 2) : afterLookback;
  const scored = log.flatMap(({ requests }) => requests.filter(({ time }) => time >= from));
  for (const { time } of scored) onTime?.("request", time);

  const hits = question.hits ?? (lives.logs_hits ? "seen" : "unseen");
  const { life_seconds: life, log_shows } = lives.usual;
  const setup: Setup = {
    rehearsal: { log, share, hitsSeen: hits === "seen", life, from, until, models: new Map() },
    loads: groupIntoLoads(log, from),
    settings: scaledTo(share, settings),
    progress,
  };
  const cold = await withoutWarming(setup);
  const inForce = await withWarming(setup, (time, { project_id, query }) => {
    onTime?.("warm", time);
    onWarm?.({ time: new Date(time * SECOND), project_id, query });
  });
  const policies = await scorePolicies(setup, cold, inForce);

  const hours = (ms: number): number => ms / HOUR / share;
  const already_warming = logged.warmed_days >= SEVERAL_DAYS;
  const found = {
    from: new Date(from * SECOND),
    to: question.until,
    requests: Math.round(scored.length / share),
    waiting_hours: hours(cold.waited.queries),
    page_waiting_hours: hours(cold.waited.pages),
    machines: { variants: Math.round(setup.loads.machines / share), waiting_hours: hours(cold.waited.machines) },
    cache: cacheLife(lives),
    hits,
    already_warming,
    is_floor: already_warming && !lives.logs_hits,
    sampled_share: share,
    policies,
    lives: await scoreLives(setup, log_shows ?? (isTakenAsWhole ? 0 : life), cold, inForce),
    large_projects: largeProjects(setup, cold.waited, inForce.waited),
    cause: causeOfNoSaving(inForceAmong(policies), setup.rehearsal, settings),
  };
  return { ...found, notes: caveatsOf(found, logged, settings, isShort ? until - first : undefined) };
}
