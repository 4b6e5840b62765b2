// From a log to its savings: first what it shows of the cache, then the rehearsal.

import type { Postgres } from "../../runtime/postgres.ts";
import { MAX_READ_SECONDS } from "../demand/query-log.ts";
import type { Reader } from "../demand/reader.ts";
import { readAnswers } from "../lives/answers.ts";
import type { Lives } from "../lives/lives.ts";
import { livesOf } from "../lives/lives.ts";
import { observeCache } from "../selection/observe.ts";
import type { WarmingSettings } from "../settings.ts";
import { type Coverage, funnelIfEmpty, measureCoverage } from "./coverage.ts";
import { type Funnel, traceFunnel } from "./funnel.ts";
import { lastLogged } from "./logged-requests.ts";
import { measureWarmingSavings, type SavingsQuestion, type WarmingSavings } from "./savings.ts";

export interface LogEvidence {
  lives: Lives;
  /** Null if the log has no request. */
  savings: WarmingSavings | null;
  coverage: Coverage;
  /** Where the log's rows went, if nothing would be selected. */
  funnel: Funnel | null;
}

export interface LogSavingsQuestion extends SavingsQuestion {
  /** An export ends when it was made, and warms after that could not be scored. */
  isExport: boolean;
  /** FRESH_SECONDS is given for this run alone, and so goes before what the application's answers say. */
  isWhatIf?: boolean;
}

export async function rehearseLog(
  reader: Reader,
  db: Postgres,
  settings: WarmingSettings,
  { isExport, isWhatIf, ...question }: LogSavingsQuestion,
): Promise<LogEvidence> {
  const { days, progress } = question;
  const until = (isExport && (await lastLogged(reader, question.until))) || question.until;
  progress("Looking for the cache's life in the query log");
  const observation = await observeCache(reader, db, settings, { now: until, days, seconds: MAX_READ_SECONDS });
  const answers = await readAnswers(db);
  const lives = livesOf(reader.profile, settings, observation, isWhatIf ? { ...answers, lives: [] } : answers);

  const savings = (await measureWarmingSavings(reader, settings, lives, { ...question, until })) ?? null;
  const coverage = await measureCoverage(reader, settings, until);
  const funnel = savings
    ? await funnelIfEmpty(reader, settings, coverage, until)
    : await traceFunnel(reader, settings, until, { days });
  return { lives, savings, coverage, funnel: funnel ?? null };
}
