import type { Stack } from "../../local/stack.ts";
import { startStack } from "../../local/stack.ts";
import { InputError } from "../../runtime/errors.ts";
import type { LeftOut } from "../../runtime/left-out.ts";
import { connectPostgres } from "../../runtime/postgres.ts";
import type { Settings } from "../../settings/settings.ts";
import { checkChanges, mendSettings } from "../../settings/settings.ts";
import { changeSettings, readSettings } from "../../settings/store.ts";
import type { LogSource, Source, Subject } from "../../settings/subject.ts";
import { withUserNames } from "../../warming/settings.ts";
import { parseAssignments, settingsAsIf } from "../assignments.ts";
import { progress } from "../output.ts";
import { commandHost, stageHost } from "../stage.ts";
import { inheritedEnv, profileEnv } from "./environment.ts";
import { loadData } from "./load.ts";
import type { DataOptions } from "./options.ts";
import { clockOffset, hasFiles, openData } from "./options.ts";

/** Everything on, so that a first look shows all of the fleet. */
const TRY_SETTINGS = withUserNames({
  enabled: true,
  WARMING_ENABLED: true,
  eligibility_tier: 4,
  max_children_per_tick: 500,
});

export interface OpenedSubject extends Subject {
  /** The settings without --set. */
  before: Settings;
  source: Source;
  /** The rows of its files that no figure counts. */
  leftOut: LeftOut[];
}

/** A stack with its own Postgres, Redis and queues. It only reads from CLICKHOUSE_URL, and calls no SCAN_URL or WARM_URL. */
export async function throwawayStack(
  options: DataOptions,
  env = inheritedEnv(options),
): Promise<Stack & OpenedSubject> {
  const changes = checkChanges(mendSettings({}).settings, { ...TRY_SETTINGS, ...parseAssignments(options.set) });
  const host = commandHost({ ...env, ROLLUP: env.ROLLUP === "off" ? "off" : "read_only" }, clockOffset(options));
  const files = await openData(options, env);
  progress("Starting the local stack");
  const stack = await startStack(host);
  const leftOut = await loadData(stack, files);
  const before = mendSettings(TRY_SETTINGS).settings;
  const source = stack.embedded ? "files" : options.projects ? "projects" : "server";
  return { ...stack, settings: await changeSettings(stack.db, changes), before, source, leftOut };
}

/** What a read-only command looks at: DATA, or a ClickHouse with no stage around it, or else the stage. */
export async function dataOrStage(options: DataOptions): Promise<OpenedSubject> {
  if (options.untagged && options.application)
    throw new InputError("--untagged reads no tags, so it takes no profile. Leave out --application.");
  const stage = stageHost();
  if (hasFiles(options) || (stage.env.CLICKHOUSE_URL && !stage.env.DATABASE_URL)) return throwawayStack(options);
  if (!stage.env.DATABASE_URL)
    throw new InputError(
      "There is nothing to read. Give a file with --events or --query-log, name a running local stack with --local, or set CLICKHOUSE_URL or DATABASE_URL.",
    );
  const host = {
    ...(options.now ? commandHost(stage.env, clockOffset(options)) : stage),
    env: { ...stage.env, ...profileEnv(options, stage.env) },
  };
  const db = connectPostgres(host.env);
  const settings = await settingsAsIf(db, options.set);
  return { host, db, settings, before: await readSettings(db), source: "stage", leftOut: [] };
}

/** --now says when a file ends, so it is then read as a live log is. */
export function logOf({ source }: OpenedSubject, options: DataOptions): LogSource {
  if (options.queryLog) return options.now ? "live" : "export";
  return source === "files" && hasFiles(options) ? "none" : "live";
}

/** Whether --set asks what another life would do. */
export function isWhatIf({ settings, before }: OpenedSubject): boolean {
  return settings.FRESH_SECONDS !== before.FRESH_SECONDS;
}
