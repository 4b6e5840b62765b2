// The options that bring the user's own files and settings to a command. The manual calls them DATA.

import type { Command } from "@commander-js/extra-typings";
import { type OpenedFile, openFile } from "../../files/read.ts";
import { parseTime } from "../../files/times.ts";
import type { EventRow, LogRow } from "../../hosts/local/clickhouse-tables.ts";
import type { Env } from "../../runtime/config.ts";
import { InputError, messageOf } from "../../runtime/errors.ts";
import type { PlacedProject } from "../../suggestions/projects/upsert.ts";
import { configuredProfile } from "../../warming/application/configured.ts";
import { checkTenantName } from "../../warming/ingest/untagged.ts";
import { collect } from "../assignments.ts";
import type { Cli } from "../cli.ts";
import { type EventColumns, eventsFile } from "./events-file.ts";
import { fileOption } from "./file-option.ts";
import { queryLogFile, untaggedLogFile } from "./log-file.ts";
import { projectsFile } from "./projects-file.ts";
import { withinDateTime } from "./reading.ts";

export type DataOptions = EventColumns & {
  events?: string;
  projects?: string;
  queryLog?: string;
  application?: string;
  untagged?: string;
  now?: string;
  set?: string[];
};

export function dataCommand({ program }: Cli, name: string, description: string): Command<[], DataOptions> {
  return program
    .command(name)
    .description(description)
    .option(...fileOption("--events", "your projects' events, as CSV, TSV, JSON Lines or Parquet"))
    .option(
      ...fileOption("--projects", "your projects; without it, each id in the events is a project that allows scans"),
    )
    .option(...fileOption("--query-log", "an export of ClickHouse's query log"))
    .option(
      ...fileOption(
        "--application",
        "the JSON profile that says how your application tags and warms queries (default: PostHog's)",
      ),
    )
    .option("--project-column <NAME>", "the events file's project column (default team_id)")
    .option("--time-column <NAME>", "the events file's time column (default timestamp)")
    .option("--name-column <NAME>", "the events file's column of event names (default event)")
    .option("--now <TIME>", "start the clock at this time, for files that were exported in the past")
    .option("--set <KEY=VALUE>", "change a setting, such as MIN_CHANCE=0.1; may be repeated", collect);
}

export const UNTAGGED = [
  "--untagged <NAME>",
  "estimate from a log with no tags; NAME is user, quota_key, current_database, or the column that your SQL filters by tenant",
  checkTenantName,
] as const;

export function hasFiles({ events, projects, queryLog }: DataOptions): boolean {
  return Boolean(events || projects || queryLog);
}

export function clockOffset({ now }: DataOptions): number {
  try {
    if (!now) return 0;
    const time = parseTime(now);
    if (time !== withinDateTime(time)) throw new Error(`"${now}" is not from 1970 to 2104`);
    return time - Date.now();
  } catch (error) {
    throw new InputError(`--now: ${messageOf(error)}.`);
  }
}

export interface DataFiles {
  events?: OpenedFile<EventRow | null>;
  projects?: OpenedFile<PlacedProject>;
  queryLog?: OpenedFile<LogRow>;
  /** Whether --now says when the files were made. */
  hasOwnClock: boolean;
}

/** Call this before any engine starts, so that what is plainly wrong is refused at once. */
export async function openData({ program }: Cli, options: DataOptions, env: Env): Promise<DataFiles> {
  if (program.opts().local) throw new InputError("--local names a running stack, and this command starts its own.");
  if (env.CLICKHOUSE_URL && (options.events || options.queryLog)) {
    throw new InputError(
      "CLICKHOUSE_URL is set, and files are never loaded into it. Unset it, or leave out --events and --query-log.",
    );
  }
  if (!options.events && (options.projectColumn || options.timeColumn || options.nameColumn)) {
    throw new InputError(
      "--project-column, --time-column and --name-column go with --events. For a table, set EVENTS_PROJECT_COLUMN, EVENTS_TIME_COLUMN and EVENTS_NAME_COLUMN.",
    );
  }
  const { events, projects, queryLog, untagged } = options;
  const logFile = untagged ? untaggedLogFile(untagged) : queryLogFile(configuredProfile(env));
  return {
    events: events ? await openFile(events, eventsFile(options)) : undefined,
    projects: projects ? await openFile(projects, projectsFile) : undefined,
    queryLog: queryLog ? await openFile(queryLog, logFile) : undefined,
    hasOwnClock: Boolean(options.now),
  };
}

/** The paths of the files that these options name. */
export function inputsOf({ events, projects, queryLog, application }: DataOptions): (string | undefined)[] {
  return [events, projects, queryLog, application];
}
