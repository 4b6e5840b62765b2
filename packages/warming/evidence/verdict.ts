// What warming has spent and saved, or would, and what to change.

import { SECOND } from "../../runtime/time.ts";
import type { Advice, Figure, Verdict } from "../../runtime/verdict.ts";
import { counted, duration, when, wholePercent } from "../../runtime/words.ts";
import { describeSource, lifeInWords } from "../lives/describe.ts";
import type { Lives } from "../lives/lives.ts";
import type { WarmingSettings } from "../settings.ts";
import { adviseOnWarming } from "./advice.ts";
import type { LogEvidence } from "./log-savings.ts";
import type { DailyPayoff, Payoff } from "./payoff.ts";
import { describeMethod } from "./payoff.ts";
import { inForceAmong } from "./policies.ts";
import type { WarmingSavings } from "./savings.ts";
import { describeJobs, hoursInWords } from "./sentences.ts";

export interface WarmingEvidence {
  payoff: DailyPayoff;
  lives: Lives;
  /** Absent if no log was given. */
  log?: { error: string } | LogEvidence;
}

function lifeFigure({ usual }: Lives): Figure {
  return { label: "Results last", value: lifeInWords(usual.life_seconds), detail: describeSource(usual) };
}

function fromPasses(payoff: Payoff): Figure[] {
  const { warms, query_seconds, measured, forecast } = payoff;
  const seconds = (value: number): string => duration(value * SECOND);
  const spared = {
    label: "Query time spared",
    value: seconds((measured ?? forecast).waiting_saved_seconds),
    detail: measured ? describeMethod(payoff) : "only as forecast; it could not be measured",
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

function peopleFigure(savings: WarmingSavings): Figure {
  const { policies, page_waiting_hours, is_floor } = savings;
  const { page_waiting_saved, page_waiting_saved_hours, page_waiting_saved_range } = inForceAmong(policies);
  const [low, high] = page_waiting_saved_range.map(wholePercent);
  const range = low === high ? "" : ` (${low} to ${high})`;
  return {
    label: is_floor ? "People spared at least" : "People would be spared",
    value: hoursInWords(page_waiting_saved_hours),
    detail:
      `${wholePercent(page_waiting_saved)}${range} of their ${hoursInWords(page_waiting_hours)} of waiting for pages, as rehearsed. ${is_floor ? "This is only a floor." : (describeJobs(savings) ?? "")}`.trim(),
  };
}

function fromRehearsal(savings: WarmingSavings): Figure[] {
  if (!savings.cache.life_seconds)
    return savings.lives.map(({ seconds, cache_alone, with_warming }) => ({
      label: `A cache of ${lifeInWords(seconds)}`,
      value: wholePercent(cache_alone ?? 0),
      detail: `of the query time would go; ${wholePercent(with_warming ?? 0)} with warming`,
    }));
  const { warm_hours, cost, read, warms } = inForceAmong(savings.policies);
  return [
    peopleFigure(savings),
    {
      label: "Would spend",
      value: hoursInWords(warm_hours),
      detail: `of query time, ${cost.toFixed(1)} times the users' own`,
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
      text: "See below where its rows went. An application that is not PostHog needs a profile of its tags. For a log with no tags, use --untagged NAME.",
      option: "--application FILE",
    },
  ];
}

const A_WARM = "A warm computes a result before anyone asks.";

export function judgeWarming({ payoff, lives, log }: WarmingEvidence, settings: WarmingSettings): Verdict {
  const passesBasis = `The passes of ${counted(payoff.days.length, "day")}. ${A_WARM}`;
  if (!log || "error" in log || !log.savings) {
    const [basis, advice] = withoutRequests(log);
    if (!payoff.total) return { basis, figures: [], advice };
    return { basis: passesBasis, figures: [...fromPasses(payoff.total), lifeFigure(lives)], advice };
  }

  const { savings, coverage } = log;
  const advice = adviseOnWarming(savings, coverage, settings);
  if (payoff.total && savings.cache.life_seconds) {
    // What was measured leads. Without it, a floor is still better than the forecast alone.
    const people = savings.is_floor && payoff.total.measured ? [] : [peopleFigure(savings)];
    const passes = fromPasses(payoff.total);
    const figures = payoff.total.measured ? [...passes, ...people] : [...people, ...passes];
    return { basis: passesBasis, figures: [...figures, lifeFigure(lives)], advice };
  }
  const { from, to } = savings;
  return {
    basis: `${savings.untagged ? "An estimate from SQL with no tags. " : ""}Rehearsed on your log's last ${duration(to.getTime() - from.getTime())}, up to ${when(to)}. ${A_WARM}`,
    figures: [...fromRehearsal(savings), lifeFigure(lives)],
    advice,
  };
}
