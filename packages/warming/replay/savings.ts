// What warming would save and cost, under the policy in force and under others.

import { HOUR, SECOND } from "../../runtime/time.ts";
import type { CacheTtl } from "../forecast/ttl/ttls.ts";
import { cacheTtl } from "../forecast/ttl/ttls.ts";
import { KIND } from "../ingest/demand.ts";
import type { Trace } from "../ingest/trace.ts";
import type { WarmingSettings } from "../settings.ts";
import type { LoggedVariant } from "./cache-model.ts";
import { causeOfNoSaving } from "./cause.ts";
import type { FoundCache } from "./find-cache.ts";
import type { Fit } from "./fit.ts";
import type { AtTtl, Policy } from "./policies.ts";
import { inForceAmong, runBaseline, score, scorePolicies, scoreTtls } from "./policies.ts";
import type { Replay } from "./replay.ts";
import type { Runner } from "./runner.ts";
import { startRunner } from "./runner.ts";
import type { Outcome, Setup } from "./trial.ts";
import type { Waited } from "./waiting.ts";
import { groupIntoLoads } from "./waiting.ts";

export const DEFAULT_SAVINGS_DAYS = 28;
export const MAX_SAVINGS_DAYS = 120;
/** Our warms on this many days show that warming is on, and was not just tried. */
const SEVERAL_DAYS = 3;
/** A project is named if it holds more than this share of the saving. */
const LARGE_SHARE = 0.2;

interface LargeProject {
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
  /** The variants that are asked for around the clock or at regular gaps, and their part of `waiting_hours`. */
  machines: { variants: number; waiting_hours: number };
  /** The part of the machines' `waiting_hours` that comes at regular gaps. */
  by_the_clock_hours: number;
  /** If not, each query counts as one second, and no figure in hours is real. */
  has_durations: boolean;
  /** The share of the scored requests that take less than MIN_WAIT_MS. */
  too_fast_share: number;
  cache: CacheTtl;
  /** Where the log does not fit, every figure is that of a cache which does. */
  fit: Fit | null;
  hits: "seen" | "unseen";
  /** The log has our own warms on several days. */
  already_warming: boolean;
  /**
   * Warming is already on, and hits are not logged. A request that a warm answered is then missing from the log, so a
   * replay cannot credit warming with it, and its figures are only a floor.
   */
  is_floor: boolean;
  /** The share of the log's requests that was replayed. Counts and hours are scaled up from it. */
  sampled_share: number;
  policies: Policy[];
  lives: AtTtl[];
  large_projects: LargeProject[];
  /** Why the policy in force saves next to nothing, if so. */
  cause: string | null;
}

export interface Listening {
  progress(text: string): void;
  /** Hears of each warm of the policy in force. */
  onWarm?(time: number, variant: LoggedVariant): void;
}

/** The variants of which no row has a duration. */
export function countUntimed({ variants }: Trace): number {
  return variants.filter(({ rows }) => rows.every(([, kind, ms]) => kind === KIND.hit || !ms)).length;
}

function runnerFor(replay: Replay, settings: WarmingSettings, { progress }: Listening): Runner {
  return startRunner({ replay, settings, loads: groupIntoLoads(replay.log, replay.from) }, progress);
}

function tellOfWarms({ log }: Replay, { sent }: Outcome, { onWarm }: Listening): void {
  for (const [time, place] of sent) onWarm?.(time, log[place] as LoggedVariant);
}

/** What the policy in force would save. `lives` is given only where there is no cache. */
export interface Shares extends Pick<Policy, "waiting_saved" | "page_waiting_saved" | "cost"> {
  lives: AtTtl[] | null;
}

export async function measureShares(replay: Replay, settings: WarmingSettings, listening: Listening): Promise<Shares> {
  await using runner = runnerFor(replay, settings, listening);
  const baseline = runBaseline(runner);
  const [cold, inForce, lives] = await Promise.all([
    baseline.cold,
    baseline.inForce,
    replay.ttl ? null : scoreTtls(runner, baseline),
  ]);
  tellOfWarms(replay, inForce, listening);
  const { waiting_saved, page_waiting_saved, cost } = score(runner, null, cold.waited, inForce);
  return { waiting_saved, page_waiting_saved, cost, lives };
}

function largeProjects({ loads, replay }: Setup, cold: Waited, warmed: Waited): LargeProject[] {
  const shareOf = (index: number, of: "pages" | "queries"): number => {
    const own = (cold.projects[index]?.[of] ?? 0) - (warmed.projects[index]?.[of] ?? 0);
    const fleet = (cold[of] - warmed[of]) / replay.share;
    // Warming can cost a project a little, and the others then hold more than all of the fleet's gain.
    return fleet > 0 ? Math.min(Math.max(own / fleet, 0), 1) : 0;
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

export async function measureSavings(
  { trace, found: { ttls, fit }, replay }: { trace: Trace; found: FoundCache; replay: Replay },
  settings: WarmingSettings,
  listening: Listening,
): Promise<WarmingSavings> {
  await using runner = runnerFor(replay, settings, listening);
  const { log, share, from, until } = replay;
  const scored = log.flatMap(({ requests }) => requests.filter(({ time }) => time >= from));

  const baseline = runBaseline(runner);
  const [cold, inForce, policies, atTtls] = await Promise.all([
    baseline.cold,
    baseline.inForce,
    scorePolicies(runner, baseline),
    scoreTtls(runner, baseline),
  ]);
  tellOfWarms(replay, inForce, listening);

  const hours = (ms: number): number => ms / HOUR / share;
  const already_warming = trace.warmed_days >= SEVERAL_DAYS;
  return {
    from: new Date(from * SECOND),
    to: new Date(until * SECOND),
    requests: Math.round(scored.length / share),
    waiting_hours: hours(cold.waited.queries),
    page_waiting_hours: hours(cold.waited.pages),
    machines: { variants: Math.round(runner.loads.machines / share), waiting_hours: hours(cold.waited.machines) },
    by_the_clock_hours: hours(cold.waited.byTheClock),
    has_durations: countUntimed(trace) < log.length,
    too_fast_share: scored.filter(({ ms }) => ms < settings.MIN_WAIT_MS).length / (scored.length || 1),
    cache: cacheTtl(ttls),
    fit,
    hits: replay.hitsSeen ? "seen" : "unseen",
    already_warming,
    is_floor: already_warming && !ttls.logs_hits,
    sampled_share: share,
    policies,
    lives: atTtls,
    large_projects: largeProjects(runner, cold.waited, inForce.waited),
    cause: causeOfNoSaving(inForceAmong(policies), replay, settings),
  };
}
