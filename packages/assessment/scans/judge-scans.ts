// What scans have spent and saved, or would, and what to change.

import { type Advice, mostPressing } from "../../presentation/advice.ts";
import { counted, dollars, wholePercent } from "../../presentation/words.ts";
import { DAY, plus } from "../../runtime/time.ts";
import {
  adviseOnOffers,
  adviseOnThresholds,
  backtestDoubts,
  EMPTY_GOAL,
  emptyPercent,
} from "../../suggestions/evidence/advice.ts";
import { describeBill, MONTH_DAYS } from "../../suggestions/evidence/bill.ts";
import type { RunsOfDay } from "../../suggestions/evidence/daily-runs.ts";
import { describeScanSavings } from "../../suggestions/evidence/describe-savings.ts";
import type { ScanSavings } from "../../suggestions/evidence/savings.ts";
import type { ScanSettings } from "../../suggestions/settings.ts";
import type { Subject } from "../subject.ts";
import { labelOf } from "../subject.ts";
import type { Figure, Unjudged, Verdict } from "../verdict.ts";
import { PAST_DAYS } from "../verdict.ts";
import type { ScanFindings } from "./findings.ts";

const BILL = "Bill for scans";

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

function fromRuns({ days, costUsd }: ScanFindings, now: Date): Figure[] {
  const sum = (key: Exclude<keyof RunsOfDay, "day">, some = days): number =>
    some.reduce((total, day) => total + day[key], 0);
  const scans = sum("completed") + sum("failed");
  const skipped = sum("skipped");
  const priced = sum("priced");
  const price = priced ? sum("cost_usd") / priced : costUsd;

  const unpriced = scans > priced ? `; ${(scans - priced).toLocaleString("en-US")} more reported no cost` : "";
  const spent = priced
    ? { label: "Spent", value: dollars(sum("cost_usd")), detail: `on ${counted(priced, "scan")}${unpriced}` }
    : spending("Spent", scans, price, "finished or failed");
  const why = sum("unchanged") ? "quiet or unchanged" : "quiet";
  const ofAll = `${wholePercent(skipped / (scans + skipped || 1))} of the ${(scans + skipped).toLocaleString("en-US")} that were due`;
  const saved = spending("Saved", skipped, price, `skipped as ${why}: ${ofAll}`);

  const week = days.filter(({ day }) => day > plus(now, -7 * DAY));
  if (!sum("completed", week)) return [spent, saved];
  const empty = sum("empty", week) / sum("completed", week);
  const detail = `of the scans that finished in the last 7 days. The goal is under ${wholePercent(EMPTY_GOAL)}`;
  return [spent, saved, { label: "Found nothing", value: emptyPercent(empty), detail }];
}

function billFigure({ bill, price, changed, notes }: ScanSavings, { enabled }: ScanSettings, doubts: string[]): Figure {
  const figure = spending(BILL, bill.after.scans, price?.usd, `in ${MONTH_DAYS} days`);
  const sentences = [
    `${figure.detail}${changed ? `, with --set. Without it, ${describeBill(bill.before)}` : ""}.`,
    !price && "For a sum of money, add --scan-cost.",
  ];
  return {
    ...figure,
    detail: sentences.filter(Boolean).join(" "),
    caveats: [
      ...(enabled ? [] : ["Scans are off. This is what they would cost once they are on."]),
      ...notes,
      ...doubts,
    ],
  };
}

function fromFleet({ projects, skipped, bill, price, scans_avoided_a_month }: ScanSavings): Figure[] {
  const quiet = {
    label: "Too quiet to scan",
    value: wholePercent(skipped / projects),
    detail: `of the ${counted(projects, "eligible project")}, today`,
  };
  // Under a limit that binds, a skip saves nothing: another project takes its place.
  if (bill.after.limited_by) return [quiet];
  return [quiet, spending("Skipping them saves", scans_avoided_a_month, price?.usd, `in ${MONTH_DAYS} days`)];
}

function withoutEligible(settings: ScanSettings): Unjudged {
  const reason = "No project is eligible, so none would be scanned.";
  const approve = "A project is scanned only if it is registered with ai_approved, and is not on team_blocklist.";
  if (settings.eligibility_tier === 4) return { reason, advice: { kind: "fix", text: approve } };
  const text = `Open every tier, so that projects need not be set up or engaged. ${approve}`;
  return { reason, advice: { kind: "fix", text, set: { eligibility_tier: 4 } } };
}

const SWITCH_ON: Advice = {
  kind: "fix",
  text: "Switch scans on. While they are off, no project is checked, scanned or audited.",
  set: { enabled: true },
};

export function judgeScans(findings: ScanFindings, subject: Subject, now: Date): Verdict {
  const { days, savings, unjudged, backtest, shortfall } = findings;
  const { settings } = subject;
  const ofRuns = days.length > 0 && {
    basis: `What happened in the last ${PAST_DAYS} days.`,
    figures: fromRuns(findings, now),
  };
  const doubts = backtest ? backtestDoubts(backtest) : [];
  const common = {
    sentences: savings ? [describeScanSavings(savings)] : [],
    label: labelOf(subject, settings.enabled, "min_events_in_window", "min_active_days_in_window"),
  };

  if (!savings?.projects || !backtest) {
    const { reason, advice } = unjudged ?? withoutEligible(settings);
    // Past scans can be judged without today's events.
    const onPast = backtest?.scans ? adviseOnThresholds(backtest, settings, savings?.audits) : undefined;
    return {
      ...common,
      leading: [{ label: BILL, value: "Not known", detail: reason, caveats: doubts }],
      ...(ofRuns || { basis: reason, figures: [] }),
      advice: onPast?.set ? mostPressing(advice, onPast) : advice,
    };
  }

  const onThresholds = adviseOnThresholds(backtest, settings, savings.audits);
  const hasHistory = backtest.scans + backtest.uncovered > 0;
  const basis = `${hasHistory ? "" : "No scan has run yet. "}This is for a check of each project every ${counted(settings.refresh_days, "day")}.`;
  // An offer usually saves far more than a better threshold does, so it goes first among the gains.
  const change = mostPressing(adviseOnOffers(savings) ?? onThresholds, onThresholds);
  const advice = settings.enabled ? (shortfall ?? change) : SWITCH_ON;
  return {
    ...common,
    leading: [billFigure(savings, settings, doubts)],
    ...(ofRuns || { basis, figures: fromFleet(savings) }),
    advice,
    also: settings.enabled && onThresholds !== advice && onThresholds.set ? onThresholds : undefined,
  };
}
