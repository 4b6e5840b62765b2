// A model of the application's cache and of the log that it would write, as users' requests and our warms reach it.
import { DAY_SECONDS } from "../../runtime/time.ts";
import type { Cutoffs, VariantHistory } from "../forecast/history.ts";
import { noteComputed, noteRequest, noteWarm, servesUntil } from "../forecast/history.ts";
import { WORKING_DAY } from "../forecast/ttl/edge.ts";

/** A user's request. */
export interface LoggedRequest {
  /** When it ended. */
  time: number;
  /** What it took or, if it was a hit, would have taken. */
  ms: number;
  wasComputed: boolean;
  /** No warm could have spared it: it was computed although the cache had its result, or the cache keeps none so fast. */
  isForced: boolean;
}

export interface LoggedVariant extends Cutoffs {
  project_id: string;
  shape_id: string;
  variant_id: string;
  query: string;
  /** If its dates move, the UTC day for which `query` has them. Otherwise 0. */
  dated_on: number;
  /** How many seconds the cache keeps its result. */
  ttl: number;
  /** For how many seconds after each logged request the log shows no other: the cache's TTL, if it logs only misses. */
  hides: number;
  /** Its draw for the forecast's sample. */
  draw: number;
  requests: LoggedRequest[];
}

export interface ModelledProject {
  project_id: string;
  asked: number[];
  variants: ModelledVariant[];
}

export interface ModelledVariant {
  logged: LoggedVariant;
  project: ModelledProject;
  history: VariantHistory;
  /** Each request that the log would show. */
  requests: number[];
  expires: number;
  /** The latest warm, until someone reads it. */
  unread: boolean;
  /** What its last request took to compute. */
  ms: number;
  /** The last logged request, while requests may be hidden behind it. `since` is how far that has been accounted for. */
  hiding: { place: number; ms: number; since: number; until: number } | undefined;
}

/** The two lists have the milliseconds of each request of the log, variant after variant. */
export interface Simulated {
  waited: Float64Array;
  /**
   * A warm expires earlier than a user's own result would have. Whoever came in between is not in a log of misses, and
   * now waits. So here a request that the model answers is charged for the share of that time that has no result.
   */
  mayHaveWaited: Float64Array;
  warms: number;
  warm_ms: number;
  warms_read: number;
}

interface CacheModel {
  projects: ModelledProject[];
  /** Replays the requests up to `time`. */
  advance(time: number): void;
  warm(variant: ModelledVariant, time: number): void;
  /** Replays the remaining requests up to `time`. */
  finish(time: number): Simulated;
}

/** Forgets what a selection's lookback no longer includes. */
export function forgetBefore(projects: ModelledProject[], from: number): void {
  const trim = (times: number[]): unknown =>
    (times[0] ?? from) < from && times.splice(0, times.findLastIndex((time) => time < from) + 1);
  for (const { asked, variants } of projects) {
    trim(asked);
    for (const { history, requests } of variants)
      for (const times of [requests, history.asked, history.warmed]) trim(times);
  }
}

/** How long after a logged request others may be hidden behind it. A TTL that ends in the night hides only the working day's. */
function hidingSeconds({ hides }: LoggedVariant): number {
  return hides < DAY_SECONDS ? Math.min(hides, WORKING_DAY) : hides;
}

export type OnRequest = (time: number, variant: LoggedVariant, isHit: boolean) => void;

export function modelCache(log: LoggedVariant[], hitsSeen: boolean, onRequest?: OnRequest): CacheModel {
  const projects = new Map<string, ModelledProject>();
  const variants = log.map((logged): ModelledVariant => {
    const project = projects.get(logged.project_id) ?? { project_id: logged.project_id, asked: [], variants: [] };
    const history = { asked: [], warmed: [], computed: [] };
    const variant = { logged, project, history, requests: [], expires: 0, unread: false, ms: 0, hiding: undefined };
    project.variants.push(variant);
    projects.set(logged.project_id, project);
    return variant;
  });
  let places = 0;
  const requests = variants
    .flatMap((variant) => variant.logged.requests.map((request) => ({ variant, request, place: places++ })))
    .sort((a, b) => a.request.time - b.request.time);
  const [waited, mayHaveWaited] = [new Float64Array(places), new Float64Array(places)];
  const simulated: Simulated = { waited, mayHaveWaited, warms: 0, warm_ms: 0, warms_read: 0 };
  let next = 0;

  /** Must be called before a variant's expiry changes. */
  function chargeForHidden({ hiding, expires, logged }: ModelledVariant, time: number): void {
    if (!hiding) return;
    const uncovered = Math.min(time, hiding.until) - Math.max(hiding.since, expires);
    if (uncovered > 0) (mayHaveWaited[hiding.place] as number) += (hiding.ms * uncovered) / hidingSeconds(logged);
    hiding.since = time;
  }

  function compute(variant: ModelledVariant, time: number): void {
    variant.expires = servesUntil(time, variant.logged.ttl, variant.logged);
    noteComputed(variant.history, time, variant.ms);
  }

  function warm(variant: ModelledVariant, time: number): void {
    chargeForHidden(variant, time);
    compute(variant, time);
    variant.unread = true;
    noteWarm(variant.history, time);
    simulated.warms++;
    simulated.warm_ms += variant.ms;
  }

  function ask(variant: ModelledVariant, { time, ms, isForced }: LoggedRequest, place: number): void {
    chargeForHidden(variant, time);
    variant.ms = ms;
    const hit = time < variant.expires && !isForced;
    onRequest?.(time, variant.logged, hit);
    if (!hit) {
      compute(variant, time);
      waited[place] = ms;
      mayHaveWaited[place] = ms;
    }
    if (!hit || hitsSeen) {
      variant.requests.push(time);
      noteRequest(variant.history.asked, time);
      noteRequest(variant.project.asked, time);
    }
    if (hit && variant.unread) simulated.warms_read++;
    variant.unread = false;
    const until = servesUntil(time, hidingSeconds(variant.logged), variant.logged);
    variant.hiding = hit && until > time ? { place, ms, since: time, until } : undefined;
  }

  function advance(until: number): void {
    for (let one = requests[next]; one && one.request.time <= until; one = requests[++next])
      ask(one.variant, one.request, one.place);
  }

  return {
    projects: [...projects.values()],
    warm,
    advance,
    finish(time) {
      advance(time);
      for (const variant of variants) chargeForHidden(variant, time);
      return simulated;
    },
  };
}
