// Reads a log for its rehearsals, and decides which stretch of it is scored.

import { epochSeconds } from "../../runtime/time.ts";
import type { Reader } from "../demand/reader.ts";
import { lookbackStart } from "../demand/spans.ts";
import type { Lives } from "../lives/lives.ts";
import type { WarmingSettings } from "../settings.ts";
import type { LoggedRequests } from "./logged-requests.ts";
import { readRequests } from "./logged-requests.ts";
import type { Rehearsal } from "./rehearsal.ts";
import type { Loads } from "./waiting.ts";
import { groupIntoLoads } from "./waiting.ts";

export interface SavingsQuestion {
  until: Date;
  /** The present, where `until` is the end of an export. */
  askedAt?: Date;
  days: number;
  hits?: "seen" | "unseen";
  progress(text: string): void;
  /** Hears, in epoch seconds, of each request that is scored and each warm of the policy in force. */
  onTime?(kind: "request" | "warm", time: number): void;
  /** Hears of each warm of the policy in force, with the text that would be sent. */
  onWarm?(warm: { time: Date; project_id: string; query: string }): void;
}

/** What every rehearsal of one log shares. */
export interface Setup {
  logged: LoggedRequests;
  rehearsal: Rehearsal & { share: number };
  loads: Loads;
  /** With the limits scaled to the sample. */
  settings: WarmingSettings;
  /** The life of the cache that the log was written behind. It cannot show the misses of a shorter one. */
  logLife: number;
  /** The log's length in seconds, if it was too short to start a lookback in. */
  shortSpan: number | undefined;
  progress(text: string): void;
}

function scaledTo(share: number, settings: WarmingSettings): WarmingSettings {
  return {
    ...settings,
    MAX_SHAPES: Math.ceil(settings.MAX_SHAPES * share),
    BUDGET_SECONDS: settings.BUDGET_SECONDS * share,
    MAX_REQUESTS: Math.ceil(settings.MAX_REQUESTS * share),
  };
}

/** Undefined if the log has no request in those days. */
export async function setUp(
  reader: Reader,
  settings: WarmingSettings,
  lives: Lives,
  question: SavingsQuestion,
): Promise<Setup | undefined> {
  const { progress, hits } = question;
  const until = epochSeconds(question.until);
  const isTakenAsWhole = hits === "seen" && !lives.logs_hits;
  progress("Reading the query log");
  const logged = await readRequests(reader, {
    span: [lookbackStart(question.days, question.until), until],
    lives,
    keepTexts: Boolean(question.onWarm),
    isTakenAsWhole,
  });
  const { variants: log, share } = logged;
  if (!log.length) return undefined;

  const first = log.reduce((least, { requests }) => Math.min(least, requests[0]?.time ?? until), until);
  const afterLookback = first + settings.DAYS * 86_400;
  const isShort = until - afterLookback < 86_400;
  const from = isShort ? Math.floor((first + until) / 2) : afterLookback;
  const { life_seconds: life, log_shows } = lives.usual;
  const hitsSeen = hits ? hits === "seen" : lives.logs_hits;
  return {
    logged,
    rehearsal: { log, share, hitsSeen, life, from, until, models: new Map() },
    loads: groupIntoLoads(log, from),
    settings: scaledTo(share, settings),
    logLife: log_shows ?? (isTakenAsWhole ? 0 : life),
    shortSpan: isShort ? until - first : undefined,
    progress,
  };
}
