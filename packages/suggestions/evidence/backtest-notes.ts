// What a backtest can and cannot show.

import { counted } from "../../presentation/words.ts";
import type { Backtest } from "./backtest.ts";

/** With fewer, a few scans move a share by ten points or more. */
const LEAST_SCANS = 30;

function describeUncovered({ uncovered, window_days }: Backtest): string {
  return `Left out: ${counted(uncovered, "past scan")}, for which the events do not cover the ${counted(window_days, "day")} before. To include them, give events that cover those dates, under the same ids.`;
}

/** Why the backtest's figures cannot tell one rule from another, or undefined if they can. */
export function whyUnjudged({
  scans,
  empty,
  uncovered,
  unseen,
  is_partial,
  window_days,
}: Backtest): string | undefined {
  const noRule = "no rule can be judged";
  if (is_partial)
    return `The events do not cover the whole ${counted(window_days, "day")} before any scan, so projects look quieter than they were, and ${noRule}.`;
  if (!scans && !uncovered)
    return "There is no scan history to learn from yet. Let some scans run, or bring a history with --scans FILE.";
  if (scans < LEAST_SCANS)
    return `The events cover ${counted(scans, "past scan")}. That is too few: with under ${LEAST_SCANS}, ${noRule}.`;
  if (empty === scans)
    return `No past scan found anything, so nothing shows what a rule would lose, and ${noRule}. Check the scan agent, or the history's \`items\`.`;
  if (unseen)
    return `Nothing shows what the ${counted(unseen, "skipped project")} would have found, so ${noRule}. Set audit_share to scan a sample of them.`;
  return undefined;
}

/** What the figures stand on. */
export function describeBasis(backtest: Backtest): string[] {
  const { scans, empty, scouts_created, window_days, audits, uncovered } = backtest;
  return [
    scans > 0 &&
      `Based on the latest scheduled scan of ${counted(scans, "project")} (${empty} found nothing, and ${counted(scouts_created, "suggestion")} of the others ${scouts_created === 1 ? "was" : "were"} accepted), and on the ${counted(window_days, "day")} before each.`,
    audits > 0 &&
      `${counted(audits, "quiet project")} ${audits === 1 ? "was" : "were"} scanned anyway (audit_share), and ${audits === 1 ? "stands" : "stand"} for all the quiet ones${audits < LEAST_SCANS ? "; so few give only a rough estimate" : ""}.`,
    uncovered > 0 && describeUncovered(backtest),
  ].filter((text) => typeof text === "string");
}

export function backtestNotes(backtest: Backtest): string[] {
  return [whyUnjudged(backtest) ?? [], describeBasis(backtest)].flat();
}
