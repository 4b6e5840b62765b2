// What a stage's real passes did.

import { counted, duration, wholePercent } from "../../presentation/words.ts";
import { SECOND } from "../../runtime/time.ts";
import { describeMissed } from "../../warming/payoff/missed.ts";
import { describeMethod, IF_SHARED, NO_HITS, UNSETTLED } from "../../warming/payoff/payoff.ts";
import type { Pass } from "../../warming/payoff/totals.ts";
import { whyAllFailed } from "../../warming/payoff/totals.ts";
import type { Topic } from "../outline.ts";
import { those } from "../outline.ts";
import { PAST_DAYS } from "../past-days.ts";
import type { WarmingFindings } from "./findings.ts";

type Outcomes = Record<"succeeded" | "failed" | "over budget" | "unsent", number>;

/** A pass in which every warm fails stops sending, so the warms that it then left unsent count as failed. */
export function outcomesOf(pass: Pass): Outcomes {
  const [lost, unsent] = whyAllFailed(pass) ? [pass.dropped, 0] : [0, pass.dropped];
  return {
    succeeded: pass.warmed + pass.already_fresh,
    failed: pass.failed + pass.backed_off + pass.project_gone + lost,
    "over budget": pass.over_budget,
    unsent,
  };
}

export function pastPasses({ passes, payoff, missed }: WarmingFindings): Topic {
  const sum = (amount: (pass: Pass) => number): number => passes.reduce((total, pass) => total + amount(pass), 0);
  const count = (outcome: keyof Outcomes): number => sum((pass) => outcomesOf(pass)[outcome]);
  const failed = count("failed") ? `, and ${count("failed").toLocaleString("en-US")} failed` : "";
  return {
    title: "Warms",
    figure: count("succeeded").toLocaleString("en-US"),
    finding: `succeeded in the last ${PAST_DAYS} days${failed}. They took ${duration(sum(({ spent_ms }) => spent_ms))} of query time.`,
    chart: "passes",
    notes: those(
      count("over budget") > 0 && `${counted(count("over budget"), "warm")} did not fit in an hour's budget.`,
      count("unsent") > 0 &&
        `${counted(count("unsent"), "warm")} went unsent, because their pass ended or was stopped.`,
      missed && `On these days, ${describeMissed(missed)}.`,
      !payoff.total && count("succeeded") > 0 && UNSETTLED,
    ),
  };
}

/** What the passes spared. Without logged hits it is only their forecast. */
export function payoffTopic({ payoff: { total } }: WarmingFindings): Topic | undefined {
  if (!total) return undefined;
  const { measured, forecast, warms, query_seconds } = total;
  const seconds = (value: number): string => duration(value * SECOND);
  const theWarms = `${counted(warms, "warm")} that took ${seconds(query_seconds)}`;
  if (!measured)
    return {
      title: "Warming so far",
      figure: seconds(forecast.waiting_saved_seconds),
      finding: `of users' query time was forecast to be saved, ${IF_SHARED}.`,
      notes: [`That is for ${theWarms}. ${NO_HITS}`],
    };
  return {
    title: "Warming so far",
    figure: seconds(measured.waiting_saved_seconds),
    finding: `of users' query time was saved, by ${theWarms}.`,
    chart: "payoff",
    notes: those(
      `This is ${describeMethod(total)}.`,
      measured.by === "hits" &&
        `Users read ${wholePercent(measured.read)} of those warms, where the forecast was ${wholePercent(forecast.read)}.`,
    ),
  };
}
