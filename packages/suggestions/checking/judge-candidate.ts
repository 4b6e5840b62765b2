// Decides one candidate: first whether it is quiet, and then whether it has changed since its last scan.

import type { EventsTable } from "../projects/events-table.ts";
import type { ScanSettings } from "../settings.ts";
import type { ActivityVerdict, Candidate } from "./activity.ts";
import { judgeActivity, unlessGuardTrips } from "./activity.ts";
import type { Change, Counts } from "./changes.ts";
import { compareWithLastScan, watchedKeys } from "./changes.ts";
import { keptOf, readCounts } from "./name-counts.ts";
import { isAudited } from "./thresholds.ts";

export interface Verdict extends Omit<ActivityVerdict, "decision" | "reason"> {
  decision: ActivityVerdict["decision"] | "unchanged";
  reason: ActivityVerdict["reason"] | "changed" | "batch_too_old" | "too_many_events" | "no_change" | "unchanged_audit";
  /** To be kept if its scan succeeds. */
  counts?: Counts;
  /** Absent if there was nothing to compare with. */
  changes?: Change[];
}

/**
 * `last_counts` are the project's events by name, from the check before its last scan. They are null if that scan failed, if
 * its check did not count them, or if the project has been marked stale since.
 */
export async function judgeCandidate(
  table: EventsTable,
  candidate: Candidate & { last_counts: Counts | null },
  settings: ScanSettings,
  now: Date,
): Promise<Verdict> {
  const { unchanged_refresh_days: longest, activity_window_days: window } = settings;
  const activity = await judgeActivity(table, candidate, settings, now);
  if (!longest || !["active", "capped", "lines_off"].includes(activity.reason)) return activity;

  const last = candidate.last_counts?.window_days === window ? candidate.last_counts : undefined;
  const counted = await unlessGuardTrips(
    readCounts(table, candidate.family, last ? watchedKeys(last) : [], window, now),
  );
  if (!counted) return { ...activity, reason: "too_many_events" };
  const scan = { ...activity, counts: keptOf(counted) };
  if (!last) return scan;

  const { changes, reason } = compareWithLastScan(last, counted, longest);
  if (reason) return { ...scan, reason, changes };
  if (isAudited(candidate.id, settings)) return { ...scan, reason: "unchanged_audit", changes };
  return { ...activity, decision: "unchanged", reason: "no_change", changes };
}
