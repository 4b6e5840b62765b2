import { readFileAs } from "../../files/read.ts";
import { emptyTables, insertEvents, insertLog } from "../../local/clickhouse-tables.ts";
import type { Stack } from "../../local/stack.ts";
import { inBatches } from "../../runtime/batches.ts";
import { storableText } from "../../runtime/ids.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY } from "../../runtime/time.ts";
import { counted, when } from "../../runtime/words.ts";
import { STALE_DAYS } from "../../suggestions/projects/events-table.ts";
import { strangersAmong } from "../../suggestions/projects/projects.ts";
import type { PlacedProject } from "../../suggestions/projects/upsert.ts";
import { addApprovedRoots, upsertProjects } from "../../suggestions/projects/upsert.ts";
import { ROLLUP_TABLE } from "../../warming/demand/rollup-format.ts";
import { forgetObservation } from "../../warming/lives/observation.ts";
import { connectCache, forgetSelection } from "../../warming/selection/cache.ts";
import { note, progress, terminal } from "../output.ts";
import { eventsFile, projectsFile, queryLogFile, untaggedLogFile } from "./kinds.ts";
import type { DataOptions } from "./options.ts";

export function importProjects(db: Postgres, path: string, now: Date): Promise<number> {
  async function* rows(): AsyncGenerator<PlacedProject> {
    yield* readFileAs(path, projectsFile, terminal);
    progress("Storing the projects");
  }
  return upsertProjects(db, rows(), `${path}, line`, now);
}

/** Takes ids as approved roots, and says how many cannot be projects. */
export async function approveRoots(db: Postgres, ids: string[]): Promise<number> {
  const usable = await addApprovedRoots(db, ids);
  if (usable < ids.length)
    note(
      `Left out ${counted(ids.length - usable, "id")} that no project can have: over 128 characters, not text, "." or "..".`,
    );
  return usable;
}

/** Gives the events' ids. */
async function loadEvents(database: string, path: string, options: DataOptions, now: number): Promise<string[]> {
  const ids = new Set<string>();
  let [latest, future, named] = [0, 0, false];
  const kind = eventsFile(options);
  const convert: typeof kind.convert = (row) => {
    const event = kind.convert(row);
    if (ids.add(event[0]).size > projectsFile.maxRows)
      throw new Error(
        `it has more than the limit of ${counted(projectsFile.maxRows, "project")}. Check --project-column`,
      );
    // An event in the future comes from a wrong clock, and says nothing of when the export was made.
    if (event[1] <= now) latest = Math.max(latest, event[1]);
    else future++;
    named ||= event[2] !== "";
    return event;
  };
  await emptyTables(database, "events");
  await insertEvents(
    database,
    inBatches(readFileAs(path, { ...kind, convert }, terminal), {
      count: 2000,
      bytes: 4e6,
      size: ([, , name]) => name.length,
    }),
  );
  if (future) note(`${path} has ${counted(future, "event")} dated after ${when(new Date(now))}, outside every window.`);
  if (ids.size && !named)
    note(
      `${path} has no event names, by which the built-in scanner goes. If a column holds them, add --name-column NAME.`,
    );
  if (!options.now && latest && latest < now - STALE_DAYS * DAY) {
    note(
      `The last event is from ${when(new Date(latest))}. To judge the projects as of then, add --now ${new Date(latest).toISOString()}`,
    );
  }
  return [...ids];
}

/** An events or query log file replaces its table's rows. */
export async function loadData({ host, db, embedded }: Stack, options: DataOptions): Promise<void> {
  const ids =
    embedded && options.events
      ? await loadEvents(embedded.database, options.events, options, host.now().getTime())
      : [];
  if (embedded && options.queryLog) {
    // What was counted from the old log no longer holds.
    await emptyTables(embedded.database, embedded.queryLog, ROLLUP_TABLE);
    await forgetSelection(connectCache(host));
    await forgetObservation(db);
    const rows = readFileAs(
      options.queryLog,
      options.untagged ? untaggedLogFile(options.untagged) : queryLogFile,
      terminal,
    );
    await insertLog(
      embedded.database,
      embedded.queryLog,
      inBatches(rows, { count: 2000, bytes: 4e6, size: (row) => row[5].length + (row[8]?.query?.length ?? 0) }),
    );
  }
  if (!options.projects) return void (await approveRoots(db, ids));

  await importProjects(db, options.projects, host.now());
  const strangers = await strangersAmong(
    db,
    ids.filter((id) => storableText.safeParse(id).success),
  );
  if (strangers.length)
    note(`The events have ${counted(strangers.length, "id")} that the projects file lacks, such as "${strangers[0]}".`);
}
