// What scans would save, in words.

import { counted, dollars, wholePercent } from "../../presentation/words.ts";
import type { Bill } from "./bill.ts";
import { describeBill, MONTH_DAYS } from "./bill.ts";
import { ADVISED_DAYS } from "./fleet.ts";
import type { Offer, ScanSavings } from "./savings.ts";

export function describeScanSavings({ projects, skipped, bill, price, changed, ...savings }: ScanSavings): string {
  const { scans_avoided_a_month: avoided, usd_saved_a_month: usd } = savings;
  const worth = usd === null ? "" : `, worth ${dollars(usd)}`;
  const each =
    price && `, at the ${dollars(price.usd)} that ${price.from === "reported" ? "scans have reported" : "you gave"}`;
  const { limited_by } = bill.after;
  const effect = limited_by
    ? `. That saves nothing while ${limited_by} holds the bill down, since other projects take their places`
    : `, which avoids ${counted(avoided, "scan")} a month${worth}`;
  const skips = `Scans would skip ${skipped.toLocaleString("en-US")} of ${counted(projects, "project")} (${wholePercent(skipped / (projects || 1))}) as too quiet${effect}.`;
  const stands = `The bill for ${MONTH_DAYS} days is ${describeBill(bill.before)}${each ?? ""}.`;
  return changed ? `${stands} With --set it is ${describeBill(bill.after)}. ${skips}` : `${skips} ${stands}`;
}

const EFFECTS: Record<Offer["setting"], [does: string, risks: string]> = {
  unchanged_refresh_days: [
    "a project is not scanned again while it sends the same kinds of event, in about the same amounts",
    `a change that the counts do not show, such as a new property or a better agent, reaches it up to ${ADVISED_DAYS} days late`,
  ],
  unseen_after_days: [
    "a project is not scanned while nobody looks at its suggestions",
    "whoever comes back first sees old suggestions, and new ones only after the next scan",
  ],
};

/** What the setting would do and save here, and what it risks. */
export function describeOffer({ setting, days, bill, caveat }: Offer, present: Bill): string {
  const [does, risks] = EFFECTS[setting];
  const saves = bill
    ? `The bill would be ${describeBill(bill)}, ${wholePercent((present.scans - bill.scans) / (present.scans || 1))} less.`
    : "It cannot be priced yet.";
  return [`With ${setting}=${days}, ${does}.`, saves, caveat, `The risk: ${risks}.`].filter(Boolean).join(" ");
}
