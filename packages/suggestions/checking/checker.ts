import sql from "sql-template-tag";
import { attemptAll, messageOf } from "../../runtime/errors.ts";
import type { Delivery } from "../../runtime/handlers.ts";
import type { Metric } from "../../runtime/host.ts";
import type { Decider } from "../outcomes/outbox.ts";
import { publishRuns, sendOwed } from "../outcomes/outbox.ts";
import type { EventsTable } from "../projects/events-table.ts";
import { readScanSettings } from "../settings.ts";
import { type Check, closeCheck, decideCheck, failChecks, openCheck } from "./checks.ts";
import { judgeCandidate, type Verdict } from "./judge-candidate.ts";

const SKIPS: Partial<Record<Verdict["reason"], Metric>> = {
  too_few_events: "SkipsTooFewEvents",
  too_few_days: "SkipsTooFewDays",
  no_change: "SkipsUnchanged",
};

interface Checker extends Decider {
  events: EventsTable;
}

/** One message of the check queue. */
export async function runCheck(checker: Checker, id: string, delivery: Delivery): Promise<void> {
  const { host, db, publish } = checker;
  try {
    const check = await openCheck(db, id, await readScanSettings(db), host.now());
    if (check) await decide(checker, check);
  } catch (error) {
    if (delivery.isLast) await failChecks(host, db, sql`id = ${id}`, messageOf(error));
    throw error;
  }
  // This runs even if an earlier delivery decided the check, since that one may have died before it sent anything.
  await attemptAll(
    () => sendOwed(db, checker, sql`id = ${id} or promoted_by = ${id}`),
    () => publishRuns(db, publish, sql`id = ${id}`),
  );
}

async function decide({ host, db, events }: Checker, check: Check): Promise<void> {
  const { id, closed_gate } = check;
  if (closed_gate || id === null) return closeCheck(db, check, closed_gate ?? "deleted", host.now());

  const verdict = await judgeCandidate(events, { ...check, id }, check.settings, host.now());
  if (!(await decideCheck(db, check, verdict, host.now()))) return closeCheck(db, check, "deleted", host.now());

  // The counts and changes hold the tenant's event names, which stay out of the log.
  const { decision, reason, active_days } = verdict;
  host.log("info", "check decided", { project: id, decision, reason, events: verdict.events, active_days });
  host.count(decision === "scan" ? "ChecksForwarded" : "ChecksSkipped");
  if (SKIPS[reason]) host.count(SKIPS[reason]);
  if (reason === "guard_tripped") host.count("GuardTrips");
  if (reason === "guard_tripped" || verdict.events !== null) host.count("ActivityReads");
}
