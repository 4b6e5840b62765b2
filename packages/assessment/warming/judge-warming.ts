// What warming has spent and saved, or would, and what to change.

import type { Advice } from "../../presentation/advice.ts";
import { counted, duration, when, wholePercent } from "../../presentation/words.ts";
import { SECOND } from "../../runtime/time.ts";
import { describeSource, describeTtls, ttlInWords } from "../../warming/forecast/ttl/describe.ts";
import type { Ttls } from "../../warming/forecast/ttl/ttls.ts";
import { describeUnrounded } from "../../warming/ingest/date-fields.ts";
import type { Payoff } from "../../warming/payoff/payoff.ts";
import { describeMethod, payoffNote } from "../../warming/payoff/payoff.ts";
import { inForceAmong } from "../../warming/replay/policies.ts";
import type { WarmingSettings } from "../../warming/settings.ts";
import { userName } from "../../warming/settings.ts";
import type { Subject } from "../subject.ts";
import { isDeployed, labelOf } from "../subject.ts";
import type { Figure, Unjudged, Verdict } from "../verdict.ts";
import { adviseOnWarming } from "./advice.ts";
import type { LogSavings, WarmingFindings } from "./findings.ts";
import {
  describeMisfit,
  describeQueryTexts,
  describeRange,
  describeSpared,
  describeWarmingSavings,
  hoursInWords,
  isMisfit,
  ONCE_FIXED,
  ONLY_ONCE_FIXED,
  WHY_A_FLOOR,
} from "./sentences.ts";

const WAITING = "People's page waiting";
const TTL = "The cache's TTL";

function ttlFigure(ttls: Ttls | undefined): Figure {
  if (!ttls) return { label: TTL, value: "Not known", detail: "It takes the query log to tell." };
  return { label: TTL, value: ttlInWords(ttls.usual.life_seconds), detail: describeSource(ttls.usual) };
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
    describeUnrounded(savings.unrounded_share),
    describeRange(inForce),
    ...savings.notes,
  ].filter((caveat) => typeof caveat === "string");

  if (!cache.life_seconds) {
    const value = has_durations ? hoursInWords(page_waiting_hours) : "Not known";
    return { label: WAITING, value, detail: `${over}. With no cache, warming can spare none of it.`, caveats };
  }
  if (!page_waiting_hours && savings.machines.variants) {
    const detail = `${over}: every request was a machine's. Warming would spare ${describeSpared(savings)}.`;
    return { label: WAITING, value: "None", detail, caveats };
  }
  const share = wholePercent(Math.abs(inForce.page_waiting_saved));
  const hours = `: ${hoursInWords(inForce.page_waiting_saved_hours)} of ${hoursInWords(page_waiting_hours)}`;
  const condition = settings.WARMING_ENABLED || isMisfit(savings) ? "with warming" : "if warming were switched on";
  // A warm can expire sooner than the user's own result would have, so warming can also add to the waiting.
  const [bound, way] = inForce.page_waiting_saved > -0.005 ? ["At least", "less"] : ["At most", "more"];
  return {
    label: isMisfit(savings) ? `${WAITING}, ${ONCE_FIXED}` : WAITING,
    value: is_floor ? `${bound} ${share} ${way}` : `${share} ${way}`,
    detail: `${condition}${has_durations ? hours : ""} ${over}, as replayed on the log.`,
    caveats,
  };
}

function fromReplay({ cache, lives: ttls, policies, has_durations }: LogSavings): Figure[] {
  if (!cache.life_seconds) {
    return ttls.map(({ seconds, cache_alone, with_warming }) => ({
      label: `A cache of ${ttlInWords(seconds)}`,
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

const A_WARM = "A warm has the application compute a result before anyone asks for it.";

export function judgeWarming(findings: WarmingFindings, subject: Subject): Verdict {
  const { replayed, ttls, funnel, payoff, recentPayoff, misses } = findings;
  const { settings } = subject;
  const label = labelOf(subject, settings.WARMING_ENABLED, userName("MIN_CHANCE"));
  const ofPasses = payoff.total && {
    basis: `What the passes of ${counted(payoff.days.length, "day")} did. ${A_WARM}`,
    figures: fromPasses(payoff.total),
  };
  // What was measured goes before what a replay can only give a floor for.
  const measured = payoff.total?.measured ? fromPasses(payoff.total).slice(0, 1) : [];
  const fixCache: Advice | undefined =
    misses.isAlarming && misses.note ? { kind: "fix", text: misses.note } : undefined;

  if (!replayed || !ttls) {
    const { reason, advice } = findings.unjudged as Unjudged;
    const waiting = { label: WAITING, value: "Not known", detail: reason, caveats: funnel && [funnel.advice] };
    return {
      sentences: [],
      leading: [...measured, waiting, ttlFigure(ttls)],
      ...(ofPasses || { basis: reason, figures: [] }),
      advice: fixCache ?? advice,
      label,
    };
  }

  const { savings, limits } = replayed;
  const { from, to, cache, is_floor } = savings;
  const earned = recentPayoff.total ? [payoffNote(recentPayoff)] : [];
  const ofLog = [describeWarmingSavings(savings), ...describeQueryTexts(savings), describeTtls(ttls)];
  const misfit = isMisfit(savings) && {
    label: "The log and the cache",
    value: "Do not fit",
    detail: describeMisfit(savings),
  };
  const premise = misfit ? `${ONLY_ONCE_FIXED} ` : "";
  const basis = `${premise}Replayed on ${duration(to.getTime() - from.getTime())} of your log, up to ${when(to)}. ${A_WARM}`;
  return {
    sentences: [
      ...(fixCache ? [fixCache.text] : []),
      ...(recentPayoff.total?.measured ? [...earned, ...ofLog] : [...ofLog, ...earned]),
    ],
    leading: misfit
      ? [misfit, waitingFigure(savings, settings)]
      : [...(is_floor ? measured : []), waitingFigure(savings, settings), ttlFigure(ttls)],
    ...(ofPasses && cache.life_seconds ? ofPasses : { basis, figures: fromReplay(savings) }),
    advice: fixCache ?? adviseOnWarming(savings, limits, settings, isDeployed(subject)),
    label,
  };
}
