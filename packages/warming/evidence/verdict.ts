// What warming has spent and saved, or would, and what to change.

import { SECOND } from "../../runtime/time.ts";
import type { Advice, Figure, Verdict } from "../../runtime/verdict.ts";
import { counted, duration, when, wholePercent } from "../../runtime/words.ts";
import { describeSource, lifeInWords } from "../lives/describe.ts";
import type { Lives } from "../lives/lives.ts";
import type { WarmingSettings } from "../settings.ts";
import { adviseOnWarming } from "./advice.ts";
import { describeUnrounded } from "./date-fields.ts";
import type { LogEvidence, LogSavings } from "./log-savings.ts";
import type { DailyPayoff, Misses, Payoff } from "./payoff.ts";
import { describeMethod } from "./payoff.ts";
import { inForceAmong } from "./policies.ts";
import { describeJobs, describeRange, hoursInWords, WHY_A_FLOOR } from "./sentences.ts";

export interface WarmingEvidence {
  payoff: DailyPayoff;
  misses: Misses;
  lives: Lives;
  /** If not, nothing has been deployed, whatever the settings say. */
  isStage: boolean;
  /** Absent if no log was given. */
  log?: { error: string } | LogEvidence;
}

const WAITING = "People's page waiting";
const LIFE = "The cache's life";

function lifeFigure({ usual }: Lives): Figure {
  return { label: LIFE, value: lifeInWords(usual.life_seconds), detail: describeSource(usual) };
}

/** The query time spared comes first. */
function fromPasses(payoff: Payoff): Figure[] {
  const { warms, query_seconds, measured, forecast } = payoff;
  const seconds = (value: number): string => duration(value * SECOND);
  const spared = {
    label: "Query time spared",
    value: seconds((measured ?? forecast).waiting_saved_seconds),
    detail: measured ? `by the passes so far, ${describeMethod(payoff)}` : "only as forecast; it could not be measured",
  };
  const spent = {
    label: "Spent",
    value: seconds(query_seconds),
    detail: `of query time, on ${counted(warms, "warm")}`,
  };
  if (measured?.by !== "hits") return [spared, spent];
  const detail = `of those warms; ${wholePercent(forecast.read)} was forecast`;
  return [spared, spent, { label: "Read", value: wholePercent(measured.read), detail }];
}

function waitingFigure(savings: LogSavings, settings: WarmingSettings): Figure {
  const { policies, page_waiting_hours, is_floor, has_durations, cache, from, to } = savings;
  const inForce = inForceAmong(policies);
  const over = `over ${duration(to.getTime() - from.getTime())}`;
  const caveats = [
    savings.untagged?.note,
    is_floor && WHY_A_FLOOR,
    has_durations && describeJobs(savings),
    describeUnrounded(savings.unrounded_share),
    describeRange(inForce),
    ...savings.notes,
  ].filter((caveat) => typeof caveat === "string");

  if (!cache.life_seconds) {
    const value = has_durations ? hoursInWords(page_waiting_hours) : "Not known";
    return { label: WAITING, value, detail: `${over}. With no cache, warming can spare none of it.`, caveats };
  }
  const share = wholePercent(Math.abs(inForce.page_waiting_saved));
  const hours = `: ${hoursInWords(inForce.page_waiting_saved_hours)} of ${hoursInWords(page_waiting_hours)}`;
  const condition = settings.WARMING_ENABLED ? "with warming" : "if warming were switched on";
  return {
    label: WAITING,
    // A warm can expire sooner than the user's own result would have, so warming can also add to the waiting.
    value: `${is_floor ? "At least " : ""}${share} ${inForce.page_waiting_saved > -0.005 ? "less" : "more"}`,
    detail: `${condition}${has_durations ? hours : ""} ${over}, as rehearsed on the log.`,
    caveats,
  };
}

function fromRehearsal({ cache, lives, policies, has_durations }: LogSavings): Figure[] {
  if (!cache.life_seconds) {
    return lives.map(({ seconds, cache_alone, with_warming }) => ({
      label: `A cache of ${lifeInWords(seconds)}`,
      value: wholePercent(cache_alone ?? 0),
      detail: `of the ${has_durations ? "query time" : "requests"} would be spared; ${wholePercent(with_warming ?? 0)} with warming`,
    }));
  }
  const { warm_hours, cost, read, warms } = inForceAmong(policies);
  const times = `${cost.toFixed(1)} times`;
  const spent = has_durations
    ? { value: hoursInWords(warm_hours), detail: `of query time, ${times} what users' own queries take` }
    : { value: times, detail: "as many queries as users' own misses make" };
  return [
    { label: "Would spend", ...spent },
    { label: "Would be read", value: wholePercent(read), detail: `of the ${counted(warms, "warm")}` },
  ];
}

function withoutRequests(log: WarmingEvidence["log"]): { reason: string; advice: Advice } {
  if (!log) {
    const text = "Give the report your query log, as a file with --query-log or through CLICKHOUSE_URL.";
    return { reason: "No query log was given, so warming is not judged.", advice: { kind: "learn", text } };
  }
  if ("error" in log) {
    const advice: Advice = { kind: "learn", text: `Mend the read of the query log. ${log.error}` };
    return { reason: "The query log could not be read, so warming is not judged.", advice };
  }
  const reason = "The query log has no request that counts, so warming is not judged.";
  return { reason, advice: { kind: "learn", text: log.funnel?.advice ?? reason } };
}

const A_WARM = "A warm has the application compute a result before anyone asks for it.";

export function judgeWarming(
  { payoff, misses, lives, log, isStage }: WarmingEvidence,
  settings: WarmingSettings,
): Verdict {
  const ofPasses = payoff.total && {
    basis: `What the passes of ${counted(payoff.days.length, "day")} did. ${A_WARM}`,
    figures: fromPasses(payoff.total),
  };
  // What was measured goes before what a rehearsal can only give a floor for.
  const measured = payoff.total?.measured ? fromPasses(payoff.total).slice(0, 1) : [];

  const mendCache: Advice | undefined =
    misses.isAlarming && misses.note ? { kind: "mend", text: misses.note } : undefined;

  if (!log || "error" in log || !log.savings) {
    const { reason, advice } = withoutRequests(log);
    const waiting = { label: WAITING, value: "Not known", detail: reason };
    const life = log
      ? lifeFigure(lives)
      : { label: LIFE, value: "Not known", detail: "It takes the query log to tell." };
    return {
      leading: [...measured, waiting, life],
      ...(ofPasses || { basis: reason, figures: [] }),
      advice: mendCache ?? advice,
    };
  }

  const { savings, coverage } = log;
  const { from, to, cache, is_floor } = savings;
  const basis = `Rehearsed on ${duration(to.getTime() - from.getTime())} of your log, up to ${when(to)}. ${A_WARM}`;
  return {
    leading: [...(is_floor ? measured : []), waitingFigure(savings, settings), lifeFigure(lives)],
    ...(ofPasses && cache.life_seconds ? ofPasses : { basis, figures: fromRehearsal(savings) }),
    advice: mendCache ?? adviseOnWarming(savings, coverage, settings, isStage),
  };
}
