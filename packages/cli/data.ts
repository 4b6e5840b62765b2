// DATA: the user's own files, loaded into a local stack.
import type { Command } from "@commander-js/extra-typings";
import sql from "sql-template-tag";
import * as z from "zod";
import { checkFile, eachItem, readFileAs } from "../files/read.ts";
import { parseTime } from "../files/times.ts";
import { execute } from "../local/clickhouse-engine.ts";
import { insertEvents, insertLog } from "../local/clickhouse-tables.ts";
import { type Stack, startStack } from "../local/stack.ts";
import { type Env, stageEnv } from "../runtime/config.ts";
import { InputError, messageOf } from "../runtime/errors.ts";
import type { Host } from "../runtime/host.ts";
import { connectPostgres, type Postgres } from "../runtime/postgres.ts";
import { checkChanges, mendSettings, type Settings } from "../runtime/settings.ts";
import { counted } from "../runtime/text.ts";
import { DAY } from "../runtime/time.ts";
import { changeSettings } from "../settings/store.ts";
import { type PlacedProject, upsertProjects } from "../suggestions/projects/projects.ts";
import { ROLLUP_TABLE } from "../warming/demand/rollup.ts";
import { connectCache } from "../warming/selection/cache.ts";
import { collect, parseAssignments, settingsAsIf } from "./assignments.ts";
import { eventsFile, projectsFile, queryLogFile } from "./data/kinds.ts";
import { note, progress, when } from "./output.ts";
import { commandHost, program, stageHost } from "./stage.ts";

export type DataOptions = {
  events?: string;
  projects?: string;
  queryLog?: string;
  projectColumn?: string;
  timeColumn?: string;
  now?: string;
  set?: string[];
};

export function dataCommand(name: string, description: string): Command<[], DataOptions> {
  return program
    .command(name)
    .description(description)
    .option("--events <FILE>", "events: CSV, TSV, JSON Lines or Parquet")
    .option("--projects <FILE>", "projects; without it, every id in the events is an approved root")
    .option("--query-log <FILE>", "an export of ClickHouse's query log")
    .option("--project-column <NAME>", "the events file's project column (default team_id)")
    .option("--time-column <NAME>", "the events file's time column (default timestamp)")
    .option("--now <TIME>", "start the clock at this time")
    .option("--set <KEY=VALUE>", "change a setting; may be repeated", collect);
}

export function hasFiles({ events, projects, queryLog }: DataOptions): boolean {
  return Boolean(events || projects || queryLog);
}

export function clockOffset({ now }: DataOptions): number {
  try {
    return now ? parseTime(now) - Date.now() : 0;
  } catch (error) {
    throw new InputError(`--now: ${messageOf(error)}.`);
  }
}

const WHERE_IN_CLICKHOUSE = /^(CLICKHOUSE_URL|EVENTS_(TABLE|\w+_COLUMN)|QUERY_LOG_(TABLE|CLUSTER)|ROLLUP)$/;
const HOW_TO_READ = /^(QUERY_KIND_PREFIX|ACTIVITY_GUARD_ROWS)$/;

/** What a local stack takes from the environment: how to read ClickHouse, and the variables that `also` matches. */
export function inheritedEnv(also?: RegExp): Env {
  const env = stageEnv();
  const wanted = [HOW_TO_READ, also, env.CLICKHOUSE_URL ? WHERE_IN_CLICKHOUSE : undefined];
  return Object.fromEntries(
    Object.entries(env).filter(([name, value]) => value && wanted.some((pattern) => pattern?.test(name))),
  );
}

/** Refuses what is plainly wrong before any engine starts. */
export async function checkData(options: DataOptions, env: Env): Promise<void> {
  if (program.opts().local) throw new InputError("--local names a running stack, and this command starts its own.");
  if (env.CLICKHOUSE_URL && (options.events || options.queryLog)) {
    throw new InputError(
      "CLICKHOUSE_URL is set, and files are never loaded into it. Unset it, or leave out --events and --query-log.",
    );
  }
  if (!options.events && (options.projectColumn || options.timeColumn)) {
    throw new InputError(
      "--project-column and --time-column go with --events. For a table, set EVENTS_PROJECT_COLUMN and EVENTS_TIME_COLUMN.",
    );
  }
  if (options.events) await checkFile(options.events, eventsFile().maxBytes);
  if (options.projects) await checkFile(options.projects, projectsFile.maxBytes);
  if (options.queryLog) await checkFile(options.queryLog, queryLogFile.maxBytes);
}

export function importProjects(db: Postgres, path: string, now: Date): Promise<number> {
  async function* rows(): AsyncGenerator<PlacedProject> {
    yield* eachItem(path, projectsFile);
    progress("Storing the projects");
  }
  return upsertProjects(db, rows(), (line) => `${path}, line ${line}`, now);
}

/** Adds the ids that are not projects yet, as approved roots. */
export function addApprovedRoots(db: Postgres, ids: string[]): Promise<void> {
  return db.run(sql`insert into projects (id, ai_approved) select unnest(${ids}::text[]), true on conflict do nothing`);
}

/** An events or query log file replaces its table's rows. */
export async function loadData({ host, db, embedded }: Stack, options: DataOptions): Promise<void> {
  const ids = new Set<string>();
  if (embedded && options.events) {
    let latest = 0;
    await execute("TRUNCATE TABLE events", embedded);
    const kind = eventsFile(options.projectColumn, options.timeColumn);
    const convert: typeof kind.convert = (row) => {
      const event = kind.convert(row);
      ids.add(event[0]);
      latest = Math.max(latest, event[1]);
      return event;
    };
    await insertEvents(embedded.database, readFileAs(options.events, { ...kind, convert }));
    if (!options.now && latest && latest < host.now().getTime() - 2 * DAY) {
      note(
        `The last event is from ${when(new Date(latest))}. To judge the projects as of then, add --now ${new Date(latest).toISOString()}`,
      );
    }
  }
  if (embedded && options.queryLog) {
    await execute(`TRUNCATE TABLE ${embedded.queryLog}`);
    // What was counted from the old log no longer holds.
    await execute(`TRUNCATE TABLE IF EXISTS ${ROLLUP_TABLE}`, embedded);
    const cache = connectCache(host);
    await cache.redis((redis) => redis.del(cache.prefix));
    await insertLog(embedded.database, embedded.queryLog, readFileAs(options.queryLog, queryLogFile));
  }
  if (!options.projects) return addApprovedRoots(db, [...ids]);

  await importProjects(db, options.projects, host.now());
  const strangers = await db.rows(
    z.object({ id: z.string() }),
    sql`select unnest(${[...ids]}::text[]) as id except select id from projects order by 1`,
  );
  if (strangers.length)
    note(
      `The events have ${counted(strangers.length, "id")} that the projects file lacks, such as "${strangers[0]?.id}".`,
    );
}

const TRY_SETTINGS = {
  enabled: true,
  WEB_ANALYTICS_WARMING_ENABLED: true,
  eligibility_tier: 4,
  max_children_per_tick: 500,
};

/** A stack with its own Postgres, Redis and queues. It only reads from CLICKHOUSE_URL, and calls no SCAN_URL or WARM_URL. */
export async function throwawayStack(
  options: DataOptions,
  env = inheritedEnv(),
): Promise<Stack & { settings: Settings }> {
  const changes = checkChanges(mendSettings({}).settings, { ...TRY_SETTINGS, ...parseAssignments(options.set) });
  const host = commandHost({ ...env, ROLLUP: env.ROLLUP === "off" ? "off" : "read_only" }, clockOffset(options));
  await checkData(options, env);
  progress("Starting the local stack");
  const stack = await startStack(host);
  await loadData(stack, options);
  return { ...stack, settings: await changeSettings(stack.db, changes) };
}

export interface Subject {
  host: Host;
  db: Postgres;
  settings: Settings;
}

/** What a read-only command looks at: DATA, or a ClickHouse with no stage around it, or else the stage. */
export async function dataOrStage(options: DataOptions): Promise<Subject> {
  const stage = stageHost();
  if (hasFiles(options) || (stage.env.CLICKHOUSE_URL && !stage.env.DATABASE_URL)) return throwawayStack(options);
  if (!stage.env.DATABASE_URL)
    throw new InputError("There is nothing to read. Give files, or --local, or set DATABASE_URL or CLICKHOUSE_URL.");
  const host = options.now ? commandHost(stage.env, clockOffset(options)) : stage;
  const db = connectPostgres(host.env);
  return { host, db, settings: await settingsAsIf(db, options.set) };
}
