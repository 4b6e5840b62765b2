import { eachItem, readFileAs } from "../../files/read.ts";
import { emptyTables, insertEvents, insertLog } from "../../local/clickhouse-tables.ts";
import type { Stack } from "../../local/stack.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY } from "../../runtime/time.ts";
import { counted, when } from "../../runtime/words.ts";
import { strangersAmong } from "../../suggestions/projects/projects.ts";
import type { PlacedProject } from "../../suggestions/projects/upsert.ts";
import { addApprovedRoots, upsertProjects } from "../../suggestions/projects/upsert.ts";
import { ROLLUP_TABLE } from "../../warming/demand/rollup-format.ts";
import { connectCache, forgetSelection } from "../../warming/selection/cache.ts";
import { note, progress, terminal } from "../output.ts";
import { eventsFile, projectsFile, queryLogFile } from "./kinds.ts";
import type { DataOptions } from "./options.ts";

export function importProjects(db: Postgres, path: string, now: Date): Promise<number> {
  async function* rows(): AsyncGenerator<PlacedProject> {
    yield* eachItem(path, projectsFile, terminal);
    progress("Storing the projects");
  }
  return upsertProjects(db, rows(), `${path}, line`, now);
}

/** An events or query log file replaces its table's rows. */
export async function loadData({ host, db, embedded }: Stack, options: DataOptions): Promise<void> {
  const ids = new Set<string>();
  if (embedded && options.events) {
    let latest = 0;
    await emptyTables(embedded.database, "events");
    const kind = eventsFile(options.projectColumn, options.timeColumn);
    const convert: typeof kind.convert = (row) => {
      const event = kind.convert(row);
      ids.add(event[0]);
      latest = Math.max(latest, event[1]);
      return event;
    };
    await insertEvents(embedded.database, readFileAs(options.events, { ...kind, convert }, terminal));
    if (!options.now && latest && latest < host.now().getTime() - 2 * DAY) {
      note(
        `The last event is from ${when(new Date(latest))}. To judge the projects as of then, add --now ${new Date(latest).toISOString()}`,
      );
    }
  }
  if (embedded && options.queryLog) {
    // What was counted from the old log no longer holds.
    await emptyTables(embedded.database, embedded.queryLog, ROLLUP_TABLE);
    await forgetSelection(connectCache(host));
    await insertLog(embedded.database, embedded.queryLog, readFileAs(options.queryLog, queryLogFile, terminal));
  }
  if (!options.projects) return addApprovedRoots(db, [...ids]);

  await importProjects(db, options.projects, host.now());
  const strangers = await strangersAmong(db, [...ids]);
  if (strangers.length)
    note(`The events have ${counted(strangers.length, "id")} that the projects file lacks, such as "${strangers[0]}".`);
}
