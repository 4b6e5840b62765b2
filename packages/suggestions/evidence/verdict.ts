// What scans have spent and saved, or would, and what to change.

import { DAY, plus } from "../../runtime/time.ts";
import type { Advice, Figure, Verdict } from "../../runtime/verdict.ts";
import { counted, dollars, when, wholePercent } from "../../runtime/words.ts";
import type { ScanSettings } from "../settings.ts";
import { adviseOnLines, EMPTY_GOAL, emptyPercent } from "./advice.ts";
import type { Backtest } from "./backtest.ts";
import type { BatchUse } from "./batches.ts";
import type { RunsOfDay } from "./daily-runs.ts";
import type { ScanSavings } from "./savings.ts";

export interface ScanEvidence {
  days: RunsOfDay[];
  savings: ScanSavings | null;
  backtest: Backtest;
  batches: BatchUse;
  /** As `endOfEvents` gives it. */
  eventsEnd: Date | null | undefined;
  /** If a stage's ticks do not keep up. */
  shortfall?: Advice;
  /** What a scan costs, if the user has said. */
  costUsd?: number;
}

/** A number of scans, in money if their price is known. */
function spending(label: string, scans: number, price: number | undefined, detail: string): Figure {
  return price === undefined
    ? { label, value: counted(scans, "scan"), detail }
    : {
        label,
        value: dollars(scans * price),
        detail: `${counted(scans, "scan")} at about ${dollars(price)}, ${detail}`,
      };
}

function fromRuns({ days, costUsd }: ScanEvidence, now: Date): Figure[] {
  const sum = (key: Exclude<keyof RunsOfDay, "day">, some = days): number =>
    some.reduce((total, day) => total + day[key], 0);
  const [run, skipped] = [sum("completed") + sum("failed"), sum("skipped")];
  const price = sum("priced") ? sum("cost_usd") / sum("priced") : costUsd;
  const week = days.filter(({ day }) => day > plus(now, -7 * DAY));
  const empty = sum("empty", week) / sum("completed", week);
  return [
    sum("priced")
      ? {
          label: "Spent",
          value: dollars(sum("cost_usd")),
          detail: `on ${counted(sum("priced"), "scan")}${run > sum("priced") ? `; ${(run - sum("priced")).toLocaleString("en-US")} more reported no cost` : ""}`,
        }
      : spending("Spent", run, price, "finished or failed"),
    spending(
      "Saved",
      skipped,
      price,
      `skipped as quiet${sum("unchanged") ? " or unchanged" : ""}: ${wholePercent(skipped / (run + skipped || 1))} of the ${(run + skipped).toLocaleString("en-US")} that came up`,
    ),
    ...(sum("completed", week)
      ? [
          {
            label: "Found nothing",
            value: emptyPercent(empty),
            detail: `of last week's finished scans, which ${empty < EMPTY_GOAL ? "meets" : "misses"} the goal of under ${wholePercent(EMPTY_GOAL)}`,
          },
        ]
      : []),
  ];
}

function fromFleet(savings: ScanSavings): Figure[] {
  const { projects, skipped, bill, scans_avoided_a_month } = savings;
  const price = savings.price?.usd;
  const { scans, limited_by } = bill.after;
  return [
    spending("Would spend", scans, price, limited_by ? `a month, which is all that ${limited_by} allows` : "a month"),
    spending("Would save", scans_avoided_a_month, price, "a month"),
    {
      label: "Too quiet to scan",
      value: wholePercent(skipped / projects),
      detail: `of the ${counted(projects, "eligible project")}, today`,
    },
  ];
}

export function judgeScans(evidence: ScanEvidence, settings: ScanSettings, now: Date, period: number): Verdict {
  const { days, savings, backtest, eventsEnd, shortfall } = evidence;
  const ofRuns = days.length > 0 && { basis: `The last ${period} days.`, figures: fromRuns(evidence, now) };
  const onLines = shortfall ?? adviseOnLines(backtest, settings);
  if (eventsEnd === null)
    return {
      basis: "There are no events, so no project is judged.",
      figures: [],
      ...ofRuns,
      advice: { text: "Give it your events, or for a table check EVENTS_TABLE.", option: "--events FILE" },
    };
  if (eventsEnd) {
    const asOfThen = {
      text: `The events end at ${when(eventsEnd)}. Judge the projects as of then.`,
      option: `--now ${eventsEnd.toISOString()}`,
    };
    const basis = `The last event is from ${when(eventsEnd)}, so today's activity is not known.`;
    return { basis, figures: [], ...ofRuns, advice: backtest.scans && onLines.set ? onLines : asOfThen };
  }
  if (ofRuns) return { ...ofRuns, advice: onLines };
  return savings?.projects
    ? {
        basis: `No scan has run yet. This is for a check of each project every ${counted(settings.refresh_days, "day")}.`,
        figures: fromFleet(savings),
        advice: onLines,
      }
    : {
        basis: "No project is approved and in an open tier.",
        figures: [],
        advice: { text: "Register projects with ai_approved, or open every tier.", set: { eligibility_tier: 4 } },
      };
}
