// What a read-only command looks at.

import type { LeftOut } from "../presentation/left-out.ts";
import type { Host } from "../runtime/host.ts";
import type { Postgres } from "../runtime/postgres.ts";
import { type Settings, storedName } from "../settings/settings.ts";
import type { Incomplete } from "./incomplete.ts";

/** What a figure that rests on files does not count. */
export interface FileGaps {
  /** The rows that we left out. */
  leftOut: LeftOut[];
  /** The files that lacked some to begin with. */
  incomplete?: Incomplete[];
}

export interface Subject extends FileGaps {
  /** A `server` is a ClickHouse with no stage around it. The `sample` stands for a stage that has run for a month. */
  kind: "stage" | "sample" | "server" | "files";
  host: Host;
  db: Postgres;
  /** With --set, without it, and its assignments as they were given. */
  settings: Settings;
  before: Settings;
  assignments: string[];
  /** What there is to read. With no list of projects, every id in a server's events is an approved root. */
  has: Record<"events" | "projects" | "log", boolean>;
  /** Where an export of the log ends. Warms after that could not be scored. Undefined for a log that goes up to now. */
  logEnd?: Date;
  /** What gives the tenant, if the log has no tags. */
  untagged?: string;
}

/** Whether its settings are those of something deployed, and not the defaults. */
export function isDeployed({ kind }: Subject): boolean {
  return kind === "stage" || kind === "sample";
}

/** Whether --set gave one of these settings, by their stored names. */
export function isGiven({ assignments }: Subject, ...names: string[]): boolean {
  return assignments.some((assignment) => names.includes(storedName(assignment.replace(/=.*/s, ""))));
}

/** What to call the row or the point for these settings. They may be a stage's, a what-if, or only the default. */
export function labelOf(subject: Subject, isOn: boolean, ...names: string[]): string {
  if (isGiven(subject, ...names)) return "with --set";
  if (!isDeployed(subject)) return "default";
  return isOn ? "in force" : "set, but off";
}
