// Decisions, as the commands wait for them and print them.

import { counted } from "../presentation/words.ts";
import type { Postgres } from "../runtime/postgres.ts";
import type { Settings } from "../settings/settings.ts";
import { type Decision, readTick, readTickDecisions } from "../suggestions/planning/decisions.ts";
import type { Cli } from "./cli.ts";
import { type Block, table } from "./output.ts";
import { waitUntil } from "./wait.ts";

export async function awaitDecisions(
  { progress }: Cli,
  db: Postgres,
  tickId: string,
  andScans = false,
): Promise<Decision[]> {
  await waitUntil("the tick", async () => {
    const tick = await readTick(db, tickId);
    if (!tick) return true;
    progress(`Checking: ${tick.forwarded} to scan, ${tick.skipped} skipped, ${tick.checking} still to check`);
    return tick.checking + (andScans ? tick.scanning : 0) === 0;
  });
  return readTickDecisions(db, tickId);
}

/** The JSON form. A check that failed also makes the exit status 1. */
export function reportDecisions(cli: Cli, decisions: Decision[]): Omit<Decision, "name">[] {
  if (decisions.some(({ decision }) => decision === "check_failed")) cli.hasFailed = true;
  return decisions.map(({ name: _, ...rest }) => rest);
}

/** A check stops reading once the project has passed both thresholds, so an active project's numbers are lower bounds. */
export function measured({ reason }: { reason: string }, count: number | null): string | null {
  return count === null
    ? null
    : `${["too_few_events", "too_few_days", "audit"].includes(reason) ? "" : "≥ "}${count.toLocaleString("en-US")}`;
}

export function describeThresholds(settings: Settings): string {
  const { min_events_in_window: events, min_active_days_in_window: days, activity_window_days: window } = settings;
  return `To be scanned, a project needs ${counted(events, "event")}, spread over ${counted(days, "day")} of the last ${window}.`;
}

export function describeDecisions(decisions: Decision[]): Block[] {
  if (!decisions.length) return ["No project was decided. `forerunner explain ID` says why one is not due."];
  const count = (wanted: Decision["decision"]): number =>
    decisions.filter(({ decision }) => decision === wanted).length;
  const named = decisions.some(({ name }) => name);
  const failed = count("check_failed") ? `, ${count("check_failed")} could not be checked` : "";
  const skipped = count("low_activity") + count("unchanged");
  const skippedShare = Math.round((100 * skipped) / decisions.length);
  return [
    table(
      ["project", ...(named ? ["name"] : []), "decision", "events", "days", "reason"],
      decisions.map((made) => [
        made.id,
        ...(named ? [made.name] : []),
        made.decision,
        measured(made, made.events),
        measured(made, made.active_days),
        made.reason,
      ]),
    ),
    `${counted(decisions.length, "project")}: ${count("scan")} to scan, ${skipped} skipped (${skippedShare}%)${failed}.`,
  ];
}
