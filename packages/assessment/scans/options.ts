// The settings for scans that a user could change, each with its gain and its price.

import { counted, duration, percent, wholePercent } from "../../presentation/words.ts";
import { DAY } from "../../runtime/time.ts";
import { isSameRule, ruleInForce, ruleName } from "../../suggestions/checking/thresholds.ts";
import type { Backtest, Score } from "../../suggestions/evidence/backtest.ts";
import { describeBasis, whyUnjudged } from "../../suggestions/evidence/backtest-notes.ts";
import type { Bill } from "../../suggestions/evidence/bill.ts";
import { describeBill, MONTH_DAYS } from "../../suggestions/evidence/bill.ts";
import type { Offer, ScanSavings } from "../../suggestions/evidence/savings.ts";
import type { Shortfall } from "../../suggestions/planning/backlog.ts";
import type { ScanSettings } from "../../suggestions/settings.ts";
import type { Topic } from "../outline.ts";
import { option, those } from "../outline.ts";
import type { Subject } from "../subject.ts";
import { labelOf } from "../subject.ts";
import type { ScanFindings } from "./findings.ts";

const RULES = "Which projects count as too quiet";

function switchingOn({ projects, skipped, bill }: ScanSavings): Topic {
  return option("Switching scans on", {
    gain: `${counted(projects - skipped, "project")} would be scanned for suggestions`,
    price: `an estimated ${describeBill(bill.after)} in ${MONTH_DAYS} days`,
    set: { enabled: true },
  });
}

/** Higher limits, for a stage that cannot check every project as often as `refresh_days` asks. */
export function keepingUp({ round_days, raise }: Shortfall, settings: ScanSettings): Topic {
  const title = "Keeping up with the projects";
  const present = `${duration(round_days * DAY)} at the present limits`;
  if (!Object.keys(raise).length)
    return {
      title,
      finding: `Checking them all takes ${present}, and no limit can be raised. Lower eligibility_tier.`,
    };
  const days = raise.refresh_days ?? settings.refresh_days;
  return option(title, {
    gain: `every project would be checked within ${counted(days, "day")}, where that takes ${present}`,
    price: `${raise.refresh_days ? "a longer refresh_days, and " : ""}about ${Math.max(round_days / days, 1).toFixed(1)} times as many scans a day`,
    set: raise,
  });
}

function scanningLess({ setting, days, bill, caveat }: Offer, present: Bill): Topic {
  const { title, price } = {
    unchanged_refresh_days: {
      title: "Skipping projects whose events have not changed",
      price: `a change that the counts of events do not show, such as a new property or a better agent, reaches a project up to ${days} days late`,
    },
    unseen_after_days: {
      title: `Skipping projects whose suggestions nobody has opened for ${days} days`,
      price: "whoever comes back sees old suggestions until the next scan",
    },
  }[setting];
  if (!bill) return { title, finding: `No estimate. ${caveat}` };
  const less = wholePercent(Math.max(1 - bill.scans / (present.scans || 1), 0));
  const gain = `an estimated bill of ${describeBill(bill)}, which is ${less} less`;
  return option(title, {
    gain: caveat ? `${gain}. ${caveat.replace(/\.$/, "")}` : gain,
    price,
    set: { [setting]: days },
  });
}

function billAgainst(present: Score, { scans_skipped }: Score): string {
  if (present.scans_skipped === 1) return "-";
  const change = (1 - scans_skipped) / (1 - present.scans_skipped) - 1;
  return Math.abs(change) < 0.005 ? "the same" : `${wholePercent(Math.abs(change))} ${change > 0 ? "more" : "less"}`;
}

function otherRules(backtest: Backtest, subject: Subject): Topic {
  const { settings } = subject;
  const judgedRow = backtest.rules.findIndex((rule) => isSameRule(rule, ruleInForce(settings)));
  const [present, reason] = [backtest.rules[judgedRow], whyUnjudged(backtest)];
  if (reason || !present) return { title: RULES, finding: `No estimate. ${reason}`, notes: describeBasis(backtest) };
  const label = labelOf(subject, settings.enabled, "min_events_in_window", "min_active_days_in_window");
  return {
    title: RULES,
    finding:
      "A stricter rule lowers the bill, at the price of losing scans that would have found something. These are estimates from past scans.",
    chart: "rules",
    table: [
      ["skip when", "the bill", "useful scans lost", "empty scans avoided"],
      backtest.rules.map((rule) => [
        rule === present ? `${ruleName(rule)} (${label})` : ruleName(rule),
        billAgainst(present, rule),
        percent(rule.productive_lost),
        percent(rule.empty_removed),
      ]),
    ],
    judgedRow,
    notes: [
      "A rule is a least number of events (min_events_in_window), and of days with an event (min_active_days_in_window). An empty scan is one that found nothing. The bill assumes that no budget or limit holds it down.",
      ...describeBasis(backtest),
    ],
  };
}

/** Only a scan of a quiet project shows what skipping it loses. */
function auditing({ audits }: ScanSavings, { refresh_days }: ScanSettings): Topic {
  const { quiet, advised_share } = audits;
  return option("Scanning some quiet projects anyway", {
    gain: "the next report can say what skipping them loses",
    price: `about ${counted(Math.ceil(quiet * advised_share), "more scan")} every ${counted(refresh_days, "day")}, until you set audit_share back to 0`,
    set: { audit_share: advised_share },
  });
}

export function scanOptions({ savings, backtest, backlog }: ScanFindings, subject: Subject): Topic[] {
  const { settings } = subject;
  const rules = backtest && (savings?.projects || backtest.scans) ? otherRules(backtest, subject) : undefined;
  if (!savings?.projects) return those(rules);
  const needsAudits = backtest && (backtest.unseen > 0 || !backtest.scans) && savings.audits.quiet > 0;
  return those(
    !settings.enabled && switchingOn(savings),
    backlog?.shortfall && keepingUp(backlog.shortfall, settings),
    ...savings.offers.map((offer) => scanningLess(offer, savings.bill.after)),
    rules,
    needsAudits && !savings.audits.picked && auditing(savings, settings),
  );
}
