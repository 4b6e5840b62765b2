// Putting a command's files into a local stack.

import type { FileGaps } from "../../assessment/subject.ts";
import type { OpenedFile } from "../../files/read.ts";
import { emptyTables, insertLog, type LogRow } from "../../hosts/local/clickhouse-tables.ts";
import type { Stack } from "../../hosts/local/stack.ts";
import { type LeftOut, leftOutOf } from "../../presentation/left-out.ts";
import { counted, when } from "../../presentation/words.ts";
import { DAY, floorTo, SECOND } from "../../runtime/time.ts";
import { STALE_DAYS } from "../../suggestions/projects/events-table.ts";
import { strangersAmong } from "../../suggestions/projects/projects.ts";
import { addApprovedRoots, type ProjectInput } from "../../suggestions/projects/upsert.ts";
import { forgetObservation } from "../../warming/forecast/ttl/observation.ts";
import { deletedProjects } from "../../warming/ingest/deleted.ts";
import { ROLLUP_TABLES } from "../../warming/ingest/old-rollup.ts";
import { forgetDemand } from "../../warming/ingest/store.ts";
import { connectCache, forgetSelection } from "../../warming/select/redis-copy.ts";
import { loadEvents } from "./events-file.ts";
import { oneRowPerQuery } from "./log-starts.ts";
import type { DataFiles } from "./options.ts";
import { importProjects } from "./projects-file.ts";
import { batchesOf, incompleteAmong, type Reporter, remarkOn } from "./reading.ts";

type Embedded = NonNullable<Stack["embedded"]>;

interface Loaded extends FileGaps {
  /** The time of the query log's last row up to now, if one was loaded. */
  logEnd?: Date;
}

async function replaceLog(
  reporter: Reporter,
  { database, queryLog }: Embedded,
  file: OpenedFile<LogRow>,
  now: Date,
): Promise<Loaded> {
  // The next start would merge an old rollup again, and with it the demand of the log that is replaced here.
  await emptyTables(database, queryLog, ...ROLLUP_TABLES);
  let [repeats, latest] = [0, 0];
  async function* batches(): AsyncGenerator<LogRow[]> {
    for await (const rows of file.has("type")
      ? batchesOf(reporter, file)
      : oneRowPerQuery(reporter, file, () => repeats++)) {
      for (const { time } of rows) if (time <= now.getTime()) latest = Math.max(latest, time);
      yield rows;
    }
  }
  await insertLog(database, queryLog, batches());
  remarkOn(reporter, file);
  return {
    leftOut: leftOutOf(file.path, { "for a query that another row also shows, such as its start": repeats }),
    logEnd: latest ? floorTo(new Date(latest), SECOND) : undefined,
  };
}

function noteOldEvents(reporter: Reporter, latest: number, now: Date): void {
  if (!latest || latest >= now.getTime() - STALE_DAYS * DAY) return;
  const last = new Date(latest);
  reporter.note(
    `The last event is from ${when(last)}. To judge the projects as of then, add --now ${last.toISOString()}`,
  );
}

/**
 * Registers the projects of the projects file, or else those that have events. The same files may be given at every
 * start, so they never bring back a project that has been deleted.
 */
async function registerProjects(
  reporter: Reporter,
  { host, db }: Stack,
  file: DataFiles["projects"],
  withEvents: string[],
): Promise<LeftOut[]> {
  const deleted = new Set(await deletedProjects(db));
  const living = withEvents.filter((id) => !deleted.has(id));
  if (living.length < withEvents.length) {
    reporter.note(
      `The events include those of ${counted(withEvents.length - living.length, "deleted project")}. ` +
        "A project stays deleted until you register it again, with `forerunner projects import` or PUT /projects.",
    );
  }
  if (!file) {
    await addApprovedRoots(db, living);
    return [];
  }

  let refused = 0;
  function accepts({ id, parent_id }: ProjectInput): boolean {
    const isDeleted = deleted.has(id) || deleted.has(parent_id ?? "");
    if (isDeleted) refused++;
    return !isDeleted;
  }
  await importProjects(reporter, db, file, host.now(), accepts);
  const strangers = await strangersAmong(db, living);
  if (strangers.length) {
    reporter.note(
      `The events have ${counted(strangers.length, "id")} that the projects file lacks, such as "${strangers[0]}". ` +
        "Those are not checked or scanned.",
    );
  }
  return leftOutOf(file.path, {
    "for a deleted project, which only a new registration can bring back": refused,
  });
}

/**
 * An events or query log file replaces its table's rows. The tables are only in memory until the stack is saved, and
 * Postgres is written last. So if this throws, as it does when the reporter's `signal` aborts, the saved data is unchanged.
 */
export async function loadData(reporter: Reporter, stack: Stack, files: DataFiles): Promise<Loaded> {
  const { host, db, embedded } = stack;
  const leftOut: LeftOut[] = [];
  let withEvents: string[] = [];
  if (embedded && files.events) {
    await emptyTables(embedded.database, "events");
    const events = await loadEvents(reporter, embedded.database, files.events, host.now());
    if (!files.hasOwnClock) noteOldEvents(reporter, events.latest, host.now());
    leftOut.push(...events.leftOut);
    withEvents = events.projects;
  }
  const log = embedded && files.queryLog && (await replaceLog(reporter, embedded, files.queryLog, host.now()));
  leftOut.push(...(log?.leftOut ?? []));
  reporter.signal?.throwIfAborted();

  leftOut.push(...(await registerProjects(reporter, stack, files.projects, withEvents)));
  if (files.queryLog) {
    // What was concluded from the old log no longer holds.
    await forgetSelection(connectCache(host));
    await forgetObservation(db);
    await forgetDemand(db);
  }
  return { leftOut, incomplete: incompleteAmong(files.events, files.projects, files.queryLog), logEnd: log?.logEnd };
}
