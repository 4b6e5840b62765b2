// Which of the settings for scans is worth changing, and what the backtest can and cannot show.

import type { Advice } from "../../presentation/advice.ts";
import { counted, percent, wholePercent } from "../../presentation/words.ts";
import type { Rule } from "../checking/thresholds.ts";
import { isSameRule, ruleInForce, ruleName } from "../checking/thresholds.ts";
import type { ScanSettings } from "../settings.ts";
import type { Backtest, Score } from "./backtest.ts";
import { NO_RULE } from "./backtest.ts";
import { describeOffer } from "./describe-savings.ts";
import { type Audits, LEAST_AUDIT_SHARE } from "./fleet.ts";
import type { ScanSavings } from "./savings.ts";

/** The share of scans that may find nothing. */
export const EMPTY_GOAL = 0.1;

/** Skipping a scan that finds something is as bad as running this many that do not. */
const WORTH_OF_A_FIND = 3;
/** The share of useful scans that a rule may lose. */
const MOST_LOST = 0.1;
/** As a share of all scans. A smaller gain is not worth a change. */
const LEAST_GAIN = 0.02;
const LEAST_SCANS = 30;
/** As a share of the bill. */
const LEAST_SAVING = 0.1;

/** A share under the goal never reads as the goal itself. */
export function emptyPercent(share: number): string {
  return percent(share < EMPTY_GOAL ? Math.min(share, EMPTY_GOAL - 0.001) : share);
}

/** The rules to choose among, from gentle to strict, with the one in force. */
export function rulesToWeigh(settings: ScanSettings): Rule[] {
  const ladder = [0, 25, 50, 100, 250, 500].map((min_events) => ({ min_events, min_active_days: 3 }));
  const rules = [NO_RULE, { min_events: 1, min_active_days: 0 }, ...ladder];
  return rules.some((rule) => isSameRule(rule, ruleInForce(settings))) ? rules : [...rules, ruleInForce(settings)];
}

function partly({ window_days }: Backtest): string {
  return `The events do not cover the whole ${counted(window_days, "day")} before any scan, so projects look quieter than they were, and no rule can be judged.`;
}

const NOTHING_FOUND =
  "No past scan found anything, so nothing shows what a rule would lose, and no rule can be judged. Check the scan agent, or the history's `items`.";

function foundNothing({ scans, empty }: Backtest): boolean {
  return scans > 0 && empty === scans;
}

/** Why rules cannot be judged on all of the past scans. No advice may push these out of sight. */
export function backtestDoubts(backtest: Backtest): string[] {
  const { is_partial, uncovered } = backtest;
  return [
    is_partial && partly(backtest),
    uncovered > 0 &&
      `Left out: ${counted(uncovered, "scan")} whose window the events do not cover. To include them, give events that cover those dates, under the same ids.`,
    foundNothing(backtest) && NOTHING_FOUND,
  ].filter((text) => text !== false);
}

/** Only a scan of a skipped project shows what skipping it loses. */
function adviseOnAudits({ scans, unseen }: Backtest, settings: ScanSettings, audits: Audits | undefined): Advice {
  const lack = unseen
    ? `Nothing shows what the ${counted(unseen, "skipped project")} would have found`
    : `There is ${scans ? "too little" : "no"} scan history to show what skipping loses`;
  if (audits?.quiet === 0) return { text: `Change nothing yet. ${lack}, but no project is quiet today.` };
  if (settings.audit_share && audits?.picked !== 0)
    return { text: `Change nothing yet. ${lack}; the audits that are set will tell.` };
  const share = audits?.advised_share ?? LEAST_AUDIT_SHARE;
  const picksNobody = settings.audit_share
    ? `, and an audit_share of ${settings.audit_share} picks no quiet project`
    : "";
  return {
    kind: "learn",
    text: `${lack}${picksNobody}. To find out, scan ${share < 1 ? wholePercent(share) : "all"} of the quiet projects anyway. Once those scans are in, set audit_share back to 0.`,
    set: { audit_share: share },
  };
}

/** The backtest must hold the rule of the settings. `audits` is absent if today's activity is not known. */
export function adviseOnThresholds(backtest: Backtest, settings: ScanSettings, audits?: Audits): Advice {
  const { scans, uncovered, unseen, empty_share, rules } = backtest;
  const present = rules.find((rule) => isSameRule(rule, ruleInForce(settings)));
  if (backtest.is_partial) return { kind: "learn", text: partly(backtest) };
  if (uncovered && scans < LEAST_SCANS) {
    const text = `The events do not cover ${uncovered.toLocaleString("en-US")} of the ${counted(scans + uncovered, "past scan")}, so no rule can be judged. They must reach ${counted(backtest.window_days, "day")} back from each scan, under the same ids.`;
    return { kind: "learn", text };
  }
  if (!present || scans < LEAST_SCANS || unseen) return adviseOnAudits(backtest, settings, audits);
  if (foundNothing(backtest)) return { kind: "learn", text: NOTHING_FOUND };

  const worth = (rule: Score): number =>
    rule.empty_removed * empty_share - WORTH_OF_A_FIND * rule.productive_lost * (1 - empty_share);
  // Once few scans find nothing, removing more of them is not worth the loss of one more useful scan.
  const meetsGoal = present.empty_share_after < EMPTY_GOAL;
  const mostLost = meetsGoal ? Math.min(present.productive_lost, MOST_LOST) : MOST_LOST;
  const [best] = rules
    .filter((rule) => rule.productive_lost <= mostLost && rule.min_active_days <= settings.activity_window_days)
    .filter((rule) => worth(rule) >= worth(present) + LEAST_GAIN)
    .sort((a, b) => worth(b) - worth(a));

  const skipping = (rule: Rule): string =>
    isSameRule(rule, NO_RULE) ? "with no skipping" : `when projects with ${ruleName(rule)} are skipped`;
  if (!best) {
    const empty = `Change nothing. Of past scans, ${emptyPercent(present.empty_share_after)} find nothing ${skipping(present)}`;
    return {
      text: meetsGoal
        ? `${empty}, which meets the goal of under ${wholePercent(EMPTY_GOAL)}.`
        : `${empty}. No other rule removes enough of them to pay for the useful scans that it loses.`,
    };
  }
  const action = isSameRule(best, NO_RULE) ? "Stop skipping projects" : `Skip projects with ${ruleName(best)}`;
  return {
    kind: present.productive_lost > MOST_LOST ? "fix" : "gain",
    text:
      `${action}. Applied to past scans, that leaves ${emptyPercent(best.empty_share_after)} finding nothing, and loses ${percent(best.productive_lost)} of the useful ones. ` +
      `Those figures are ${emptyPercent(present.empty_share_after)} and ${percent(present.productive_lost)} ${skipping(present)}.`,
    set: { min_events_in_window: best.min_events, min_active_days_in_window: best.min_active_days },
  };
}

/** The setting for scanning less often that saves the most. One whose figure is only an upper bound is not advised. */
export function adviseOnOffers({ offers, bill: { after: present } }: ScanSavings): Advice | undefined {
  const [best] = offers
    .filter(({ bill, caveat }) => bill && !caveat && bill.scans < (1 - LEAST_SAVING) * present.scans)
    .sort((a, b) => Number(a.bill?.scans) - Number(b.bill?.scans));
  return (
    best && {
      kind: "gain",
      text: `Scan less often. ${describeOffer(best, present)}`,
      set: { [best.setting]: best.days },
    }
  );
}

/** What the backtest stands on, and what it cannot see. */
export function backtestNotes(backtest: Backtest): string[] {
  const { scans, empty, scouts_created, window_days, audits, unseen, uncovered } = backtest;
  const blind = `The backtest cannot see ${counted(unseen, "project")} that ticks skipped and no scan has reached, so it understates what rules skip and lose. Set audit_share to scan a sample of them.`;
  return [
    scans
      ? `Based on the latest scheduled scan of ${counted(scans, "project")} (${empty} found nothing, and ${counted(scouts_created, "suggestion")} of the others ${scouts_created === 1 ? "was" : "were"} accepted), and on the ${counted(window_days, "day")} before each.`
      : !uncovered && "There is no scan history to learn from yet. Let some ticks run, or bring one with --scans FILE.",
    audits > 0 &&
      `${counted(audits, "audit")} ${audits === 1 ? "stands" : "stand"} for all quiet projects, with weights to match${audits < 30 ? "; so few give only a rough estimate" : ""}.`,
    unseen > 0 && blind,
    ...backtestDoubts(backtest),
  ].filter((text) => typeof text === "string");
}
