// What scans have cost, and what they would.

import { counted, dollars, wholePercent } from "../../presentation/words.ts";
import { DAY, plus } from "../../runtime/time.ts";
import { isSameRule, ruleInForce } from "../../suggestions/checking/thresholds.ts";
import { whyUnjudged } from "../../suggestions/evidence/backtest-notes.ts";
import { describeBatchUse } from "../../suggestions/evidence/batches.ts";
import { describeBill, MONTH_DAYS } from "../../suggestions/evidence/bill.ts";
import type { RunsOfDay } from "../../suggestions/evidence/daily-runs.ts";
import type { ScanSavings } from "../../suggestions/evidence/savings.ts";
import type { ScanSettings } from "../../suggestions/settings.ts";
import type { Outline, Topic } from "../outline.ts";
import { those } from "../outline.ts";
import { PAST_DAYS } from "../past-days.ts";
import type { Subject } from "../subject.ts";
import type { ScanFindings } from "./findings.ts";
import { scanOptions } from "./options.ts";

const BILL = "Bill for scans";
const SHOWN_IDS = 10;

function pastScans({ days, batches, savings }: ScanFindings, now: Date): Topic {
  const sum = (key: Exclude<keyof RunsOfDay, "day">, some = days): number =>
    some.reduce((total, day) => total + day[key], 0);
  const [scans, priced] = [sum("completed") + sum("failed"), sum("priced")];
  const skipped = `${sum("skipped").toLocaleString("en-US")} ${sum("skipped") === 1 ? "was" : "were"} skipped`;
  const week = days.filter(({ day }) => day > plus(now, -7 * DAY));
  const completedInWeek = sum("completed", week);
  return {
    title: "Scans",
    figure: priced ? dollars(sum("cost_usd")) : scans.toLocaleString("en-US"),
    finding: `${priced ? `was spent on ${counted(priced, "scan")}` : "ran"} in the last ${PAST_DAYS} days, and ${skipped}.`,
    chart: "scans",
    notes: those(
      priced > 0 && scans > priced && `Another ${counted(scans - priced, "scan")} reported no cost.`,
      priced > 0 && `The most expensive day cost ${dollars(Math.max(...days.map(({ cost_usd }) => cost_usd)))}.`,
      sum("failed") > 0 && `${counted(sum("failed"), "scan")} failed.`,
      completedInWeek > 0 &&
        `In the last 7 days, ${wholePercent(sum("empty", week) / completedInWeek)} of the finished scans found nothing.`,
      ...describeBatchUse(batches, savings?.price?.usd),
    ),
  };
}

function describeChanged({ newly_skipped, newly_scanned }: NonNullable<ScanSavings["changed"]>): string | false {
  function some(ids: string[]): string {
    const shown = [...ids.slice(0, SHOWN_IDS), ...(ids.length > SHOWN_IDS ? ["…"] : [])];
    return `${counted(ids.length, "project")}${ids.length ? ` (${shown.join(", ")})` : ""}`;
  }
  return (
    newly_skipped.length + newly_scanned.length > 0 &&
    `With --set, ${some(newly_skipped)} would no longer be scanned, and ${some(newly_scanned)} would start to be.`
  );
}

function quietProjects({ projects, skipped, changed }: ScanSavings, settings: ScanSettings): Topic {
  const { min_events_in_window: events, min_active_days_in_window: days, activity_window_days: window } = settings;
  const thresholds = those(
    events > 0 && `under ${counted(events, "event")}`,
    days > 0 && `events on under ${counted(days, "day")}`,
  );
  return {
    title: "Events",
    figure: `${skipped.toLocaleString("en-US")} of ${counted(projects, "project")}`,
    finding: `${skipped === 1 ? "is" : "are"} too quiet to scan.`,
    chart: "projects",
    notes: those(
      thresholds.length > 0 &&
        `A project is too quiet if, in the last ${counted(window, "day")}, it had ${thresholds.join(", or ")}.`,
      changed && describeChanged(changed),
    ),
  };
}

function describeAvoided({ bill, scans_avoided_a_month: avoided, usd_saved_a_month: usd }: ScanSavings): string {
  const { limited_by } = bill.after;
  return limited_by
    ? `Skipping the quiet projects saves nothing while ${limited_by} holds the bill down, since other projects take their places.`
    : `Skipping the quiet projects avoids another ${describeBill({ scans: avoided, usd, limited_by })}.`;
}

function nextBill(savings: ScanSavings, { backtest }: ScanFindings, settings: ScanSettings): Topic {
  const { bill, price, changed, skipped, notes } = savings;
  const { scans, usd } = bill.after;
  const rules = backtest && !whyUnjudged(backtest) ? backtest.rules : [];
  const lost = rules.find((rule) => isSameRule(rule, ruleInForce(settings)))?.productive_lost ?? 0;
  const sentences = those(
    `${usd === null ? "" : `for ${counted(scans, "scan")} `}in the next ${MONTH_DAYS} days${settings.enabled ? "" : ", if scans were on"}.`,
    changed && `Without --set it is ${describeBill(bill.before)}.`,
    lost >= 0.005 && `Skipping loses ${wholePercent(lost)} of the scans that would find something.`,
  );
  return {
    title: BILL,
    figure: usd === null ? counted(scans, "scan") : dollars(usd),
    finding: sentences.join(" "),
    notes: those(
      `That is with a check of each project every ${counted(settings.refresh_days, "day")}, and no manual refreshes or retries.`,
      price
        ? `It assumes ${dollars(price.usd)} a scan, as ${price.from === "reported" ? "your agent has reported" : "you gave"}.`
        : "For a sum of money, add --scan-cost.",
      skipped > 0 && describeAvoided(savings),
      ...notes,
    ),
  };
}

export function outlineScans(findings: ScanFindings, subject: Subject, now: Date): Outline {
  const { failures, days, savings, unestimated } = findings;
  const { settings } = subject;
  const reason = unestimated?.reason ?? savings?.notes.join(" ");
  return {
    failing: those(...failures, unestimated?.isFailure && { title: "Events", finding: unestimated.reason }),
    measured: those(
      days.length > 0 && pastScans(findings, now),
      savings && savings.projects > 0 && quietProjects(savings, settings),
    ),
    estimated: [
      savings?.projects
        ? nextBill(savings, findings, settings)
        : { title: BILL, finding: `No estimate. ${unestimated?.isFailure ? "It takes the events." : reason}` },
    ],
    changes: scanOptions(findings, subject),
  };
}
