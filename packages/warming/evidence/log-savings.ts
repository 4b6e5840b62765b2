// From a log to its savings: first what it shows of the cache, then the rehearsal.

import type { Postgres } from "../../runtime/postgres.ts";
import { epochSeconds } from "../../runtime/time.ts";
import { isWithin } from "../application/paths.ts";
import { MAX_READ_SECONDS } from "../demand/query-log.ts";
import type { Reader } from "../demand/reader.ts";
import type { Span } from "../demand/spans.ts";
import { lookbackStart } from "../demand/spans.ts";
import { measureTenancy, type Tenancy } from "../demand/untagged.ts";
import { readAnsweredLife } from "../lives/answers.ts";
import type { Life, Lives } from "../lives/lives.ts";
import { livesOf } from "../lives/lives.ts";
import { observeCache } from "../selection/observe.ts";
import type { WarmingSettings } from "../settings.ts";
import { type Coverage, funnelIfEmpty, measureCoverage } from "./coverage.ts";
import { findDates } from "./date-fields.ts";
import { type Funnel, traceFunnel } from "./funnel.ts";
import { lastLogged } from "./logged-requests.ts";
import type { AtLife } from "./policies.ts";
import { score, scoreLives, withoutWarming, withWarming } from "./policies.ts";
import { measureWarmingSavings, type WarmingSavings } from "./savings.ts";
import { type SavingsQuestion, setUp } from "./setup.ts";

/** The savings, with what the texts of the queries mean for them. */
export interface LogSavings extends WarmingSavings {
  /** The paths in the query whose dates move, whether or not the profile lists them. */
  date_fields: string[];
  /**
   * What the policy in force would save if the profile listed them all. Null if it does. `lives` is given only where
   * there is no cache.
   */
  with_dates: { waiting_saved: number; page_waiting_saved: number; lives: AtLife[] | null } | null;
  /** The share of the requests that hold a time which is not rounded. */
  unrounded_share: number;
  untagged: Tenancy | null;
}

export interface LogEvidence {
  lives: Lives;
  /** Null if the log has no request. */
  savings: LogSavings | null;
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

async function findLives(
  reader: Reader,
  db: Postgres,
  settings: WarmingSettings,
  { until, days, isWhatIf, progress }: LogSavingsQuestion,
): Promise<Lives> {
  progress("Looking for the cache's life in the query log");
  const observation = await observeCache(reader, db, settings, { now: until, days, seconds: MAX_READ_SECONDS });
  const lives = livesOf(reader.profile, settings, observation, isWhatIf ? null : await readAnsweredLife(db));
  const hasNoCache = observation.looksUncached && !lives.logs_hits && lives.usual.from !== "answer";
  if (!hasNoCache) return lives;
  const uncached = (life: Life): Life => ({
    ...life,
    ...(life.from !== "setting" && { life_seconds: 0, from: "log" }),
    log_shows: 0,
    doubt: null,
  });
  return { ...lives, entries: lives.entries.map(uncached), usual: uncached(lives.usual) };
}

async function rehearseWithDates(
  reader: Reader,
  settings: WarmingSettings,
  lives: Lives,
  question: SavingsQuestion,
): Promise<LogSavings["with_dates"]> {
  const setup = await setUp(reader, settings, lives, { ...question, onWarm: undefined });
  if (!setup) return null;
  const [cold, warmed] = [await withoutWarming(setup), await withWarming(setup)];
  const { waiting_saved, page_waiting_saved } = score(setup, null, cold.waited, warmed);
  return {
    waiting_saved,
    page_waiting_saved,
    lives: lives.usual.life_seconds ? null : await scoreLives(setup, cold, warmed),
  };
}

export async function rehearseLog(
  reader: Reader,
  db: Postgres,
  settings: WarmingSettings,
  asked: LogSavingsQuestion,
): Promise<LogEvidence> {
  const until = (asked.isExport && (await lastLogged(reader, asked.until))) || asked.until;
  const question = { ...asked, until, askedAt: asked.until };
  const lives = await findLives(reader, db, settings, question);
  const setup = await setUp(reader, settings, lives, question);
  const coverage = await measureCoverage(reader, settings, until);
  if (!setup)
    return { lives, savings: null, coverage, funnel: await traceFunnel(reader, settings, until, { days: asked.days }) };

  const span: Span = [lookbackStart(asked.days, until), epochSeconds(until)];
  const { fields, unrounded } = await findDates(reader, span);
  const listed = reader.profile.dates;
  const unlisted = fields.filter((field) => !listed.some((path) => isWithin(field, path)));
  const dated = { ...reader, profile: { ...reader.profile, dates: [...listed, ...unlisted] } };
  const savings = {
    ...(await measureWarmingSavings(setup, lives, question)),
    date_fields: reader.untagged ? [] : fields,
    with_dates: unlisted.length ? await rehearseWithDates(dated, settings, lives, question) : null,
    unrounded_share: unrounded,
    untagged: await measureTenancy(reader, span),
  };
  return { lives, savings, coverage, funnel: (await funnelIfEmpty(reader, settings, coverage, until)) ?? null };
}
