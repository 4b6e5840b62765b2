import type { Subject } from "../../assessment/subject.ts";
import { type Stack, startStack } from "../../hosts/local/stack.ts";
import { InputError } from "../../runtime/errors.ts";
import { connectPostgres } from "../../runtime/postgres.ts";
import { checkChanges, fixSettings } from "../../settings/settings.ts";
import { changeSettings, readSettings } from "../../settings/store.ts";
import { withLongNames } from "../../warming/settings.ts";
import { parseAssignments, settingsAsIf } from "../assignments.ts";
import type { Cli } from "../cli.ts";
import { commandHost, stageHost } from "../stage.ts";
import { inheritedEnv, profileEnv } from "./environment.ts";
import { loadData } from "./load.ts";
import { clockOffset, type DataOptions, hasFiles, openData } from "./options.ts";

/** Scans and warming are on and every tier is eligible, so that a first look covers all the projects. */
const TRY_SETTINGS = withLongNames({
  enabled: true,
  WARMING_ENABLED: true,
  eligibility_tier: 4,
  max_children_per_tick: 500,
});

/** A stack with its own Postgres, Redis and queues. It only reads from CLICKHOUSE_URL, and calls no SCAN_URL or WARM_URL. */
export async function throwawayStack(
  cli: Cli,
  options: DataOptions,
  env = inheritedEnv(cli, options),
): Promise<Stack & Subject> {
  const changes = checkChanges(fixSettings({}).settings, { ...TRY_SETTINGS, ...parseAssignments(options.set) });
  const host = commandHost(cli, env, clockOffset(options));
  const files = await openData(cli, options, env);
  cli.progress("Starting the local stack");
  const stack = await startStack(host);
  cli.shell.afterwards(() => stack.stopPolling().then(stack.close));
  const { logEnd, ...gaps } = await loadData(cli, stack, files);
  // With no files at all, the tables are the sample's.
  const hasTables = !stack.embedded || !hasFiles(options);
  return {
    ...stack,
    kind: stack.embedded ? "files" : "server",
    settings: await changeSettings(stack.db, changes),
    before: fixSettings(TRY_SETTINGS).settings,
    assignments: options.set ?? [],
    has: {
      events: hasTables || Boolean(options.events),
      projects: Boolean(options.projects),
      log: hasTables || Boolean(options.queryLog),
    },
    // --now says when the files end, so the log is then read as a live one is.
    logEnd: options.now ? undefined : logEnd,
    untagged: options.untagged,
    ...gaps,
  };
}

/** What a read-only command looks at: the user's files, or a ClickHouse with no stage around it, or else the stage. */
export async function dataOrStage(cli: Cli, options: DataOptions): Promise<Subject> {
  if (options.untagged && options.application)
    throw new InputError("--untagged reads no tags, so it takes no profile. Leave out --application.");
  const stage = stageHost(cli);
  if (hasFiles(options) || (stage.env.CLICKHOUSE_URL && !stage.env.DATABASE_URL)) return throwawayStack(cli, options);
  if (!stage.env.DATABASE_URL)
    throw new InputError(
      "There is nothing to read. Give a file with --events or --query-log, name a running local stack with --local, or set CLICKHOUSE_URL or DATABASE_URL.",
    );
  const host = {
    ...(options.now ? commandHost(cli, stage.env, clockOffset(options)) : stage),
    env: { ...stage.env, ...profileEnv(options, stage.env) },
  };
  const db = connectPostgres(host.env);
  return {
    kind: "stage",
    host,
    db,
    settings: await settingsAsIf(db, options.set),
    before: await readSettings(db),
    assignments: options.set ?? [],
    has: { events: true, projects: true, log: true },
    untagged: options.untagged,
    leftOut: [],
  };
}
