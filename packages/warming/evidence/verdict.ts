// What warming has spent and saved, or would, and what to change.

import { HOUR, SECOND } from "../../runtime/time.ts";
import type { Advice, Figure, Verdict } from "../../runtime/verdict.ts";
import { counted, duration, when, wholePercent } from "../../runtime/words.ts";
import type { WarmingSettings } from "../settings.ts";
import { adviseOnWarming } from "./advice.ts";
import type { Coverage } from "./coverage.ts";
import type { Funnel } from "./funnel.ts";
import type { DailyPayoff, Payoff } from "./payoff.ts";
import { inForceAmong, type WarmingSavings } from "./savings.ts";

export interface WarmingEvidence {
  payoff: DailyPayoff;
  /** Absent if no log was given. */
  log?: { error: string } | { savings: WarmingSavings | null; coverage: Coverage; funnel: Funnel | null };
}

function fromPasses({ warms, query_seconds, measured, forecast }: Payoff): Figure[] {
  const seconds = (value: number): string => duration(value * SECOND);
  const how = !measured
    ? "as forecast; it could not be measured yet"
    : measured.waiting_saved_interval
      ? `estimated from withheld warms (${measured.waiting_saved_interval.map(seconds).join(" to ")})`
      : "counted from cache hits";
  const { read, waiting_saved_seconds } = measured ?? forecast;
  return [
    { label: "Spent", value: seconds(query_seconds), detail: `of query time, on ${counted(warms, "warm")}` },
    { label: "Saved", value: seconds(waiting_saved_seconds), detail: `of users' waiting, ${how}` },
    {
      label: "Read",
      value: wholePercent(read),
      detail: measured ? `of those warms; ${wholePercent(forecast.read)} was forecast` : "of those warms, as forecast",
    },
  ];
}

function fromRehearsal({ policies, waiting_hours }: WarmingSavings): Figure[] {
  const { warm_hours, cost, waiting_saved, waiting_saved_hours, read, warms } = inForceAmong(policies);
  return [
    {
      label: "Would spend",
      value: duration(warm_hours * HOUR),
      detail: `of query time, ${cost.toFixed(1)} times the users' own`,
    },
    {
      label: "Would save",
      value: duration(waiting_saved_hours * HOUR),
      detail: `${wholePercent(waiting_saved)} of the ${duration(waiting_hours * HOUR)} that users waited`,
    },
    { label: "Would be read", value: wholePercent(read), detail: `of the ${counted(warms, "warm")}` },
  ];
}

function withoutRequests(log: WarmingEvidence["log"]): [basis: string, Advice] {
  if (!log)
    return [
      "No query log was given, so warming is not judged.",
      { text: "Give it your query log.", option: "--query-log FILE" },
    ];
  if ("error" in log)
    return [
      "The query log could not be read, so warming is not judged.",
      { text: `Mend the read; \`forerunner doctor\` says how. ${log.error}` },
    ];
  return [
    "The query log has no request that counts, so warming is not judged.",
    {
      text: "See below where its rows went. An application that is not PostHog needs a profile of its tags.",
      option: "--application FILE",
    },
  ];
}

export function judgeWarming({ payoff, log }: WarmingEvidence, settings: WarmingSettings): Verdict {
  const ofPasses = payoff.total && {
    basis: `The passes of ${counted(payoff.days.length, "day")}. A warm computes a result before anyone asks.`,
    figures: fromPasses(payoff.total),
  };
  if (!log || "error" in log || !log.savings) {
    const [basis, advice] = withoutRequests(log);
    return { basis, figures: [], ...ofPasses, advice };
  }
  const { from, to } = log.savings;
  return {
    basis: `Rehearsed on your log's last ${duration(to.getTime() - from.getTime())}, up to ${when(to)}. A warm computes a result before anyone asks.`,
    figures: fromRehearsal(log.savings),
    ...ofPasses,
    advice: adviseOnWarming(log.savings, log.coverage, settings),
  };
}
