// A model of the application's cache and of the log that it would write, as users' requests and our warms reach it.
import type { VariantHistory } from "../forecast/history.ts";
import { COMPUTED_HOURS, hourOf, UNKNOWN_COST_MS } from "../forecast/history.ts";

/** A variant's requests by users, each with its duration, or 0 for a cache hit or if that is unknown. */
export interface LoggedVariant {
  project_id: string;
  shape_id: string;
  variant_id: string;
  query: string;
  /** How many seconds the cache keeps its result. */
  life: number;
  /** Its draw for the forecast's sample. */
  draw: number;
  requests: [time: number, ms: number][];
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
}

export interface Tally {
  requests: number;
  waiting_ms: number;
  warms: number;
  warm_ms: number;
  warms_read: number;
}

export interface CacheModel {
  projects: ModelledProject[];
  /** From `scoredFrom` on. */
  tally: Tally;
  /** Plays the requests up to `time`. */
  advance(time: number): void;
  /** `estimateMs` is its cost if the log has not timed it yet. */
  warm(variant: ModelledVariant, time: number, estimateMs: number): void;
}

function noteRequest(asked: number[], time: number): void {
  if (hourOf(asked.at(-2) ?? 0) === hourOf(time)) asked.pop();
  if (asked.at(-1) !== time) asked.push(time);
}

function noteComputed({ computed }: VariantHistory, time: number, ms: number): void {
  const sameHour = hourOf(computed.at(-1)?.[0] ?? 0) === hourOf(time) ? computed.pop() : undefined;
  if (computed.push([time, Math.max(ms, sameHour?.[1] ?? 0)]) > COMPUTED_HOURS) computed.shift();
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

export function modelCache(log: LoggedVariant[], hitsSeen: boolean, scoredFrom: number): CacheModel {
  const tally: Tally = { requests: 0, waiting_ms: 0, warms: 0, warm_ms: 0, warms_read: 0 };
  const projects = [...Map.groupBy(log, (logged) => logged.project_id)].map(([project_id, ofProject]) => {
    const project: ModelledProject = { project_id, asked: [], variants: [] };
    project.variants = ofProject.map((logged) => {
      const history = { asked: [], warmed: [], computed: [] };
      return {
        logged,
        project,
        history,
        requests: [],
        expires: 0,
        unread: false,
      };
    });
    return project;
  });
  const variants = projects.flatMap((project) => project.variants);
  const requests = variants
    .flatMap((variant) => variant.logged.requests.map(([time, ms]) => ({ variant, time, ms })))
    .sort((a, b) => a.time - b.time);
  /** What each variant took when the real log last showed it computed. */
  const lastMs = new Map<ModelledVariant, number>();
  let played = 0;

  function warm(variant: ModelledVariant, time: number, estimateMs: number): void {
    variant.expires = time + variant.logged.life;
    variant.unread = true;
    variant.history.warmed.push(time);
    noteComputed(variant.history, time, lastMs.get(variant) ?? 0);
    tally.warms++;
    tally.warm_ms += lastMs.get(variant) ?? estimateMs;
  }

  function ask(variant: ModelledVariant, time: number, loggedMs: number): void {
    if (loggedMs) lastMs.set(variant, loggedMs);
    const hit = time < variant.expires;
    if (!hit) {
      variant.expires = time + variant.logged.life;
      noteComputed(variant.history, time, lastMs.get(variant) ?? 0);
    }
    if (!hit || hitsSeen) {
      variant.requests.push(time);
      noteRequest(variant.history.asked, time);
      noteRequest(variant.project.asked, time);
    }
    if (time >= scoredFrom) {
      tally.requests++;
      if (!hit) tally.waiting_ms += lastMs.get(variant) ?? UNKNOWN_COST_MS;
      else if (variant.unread) tally.warms_read++;
    }
    variant.unread = false;
  }

  return {
    projects,
    tally,
    warm,
    advance(until) {
      for (let next = requests[played]; next && next.time <= until; next = requests[++played])
        ask(next.variant, next.time, next.ms);
    },
  };
}
