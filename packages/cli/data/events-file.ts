import { asName } from "../../files/cells.ts";
import { type FileKind, fileError, type OpenedFile } from "../../files/read.ts";
import { type EventRow, insertEvents } from "../../hosts/local/clickhouse-tables.ts";
import { type LeftOut, leftOutOf } from "../../presentation/left-out.ts";
import { counted, when } from "../../presentation/words.ts";
import { newProjectId } from "../../runtime/ids.ts";
import { projectsFile } from "./projects-file.ts";
import { asIdOrNull, batchesOf, MB, type Reporter, remarkOn, withinDateTime } from "./reading.ts";

export type EventColumns = Partial<Record<"projectColumn" | "timeColumn" | "nameColumn", string>>;

/** An event that belongs to no project is null. */
export function eventsFile({ projectColumn, timeColumn, nameColumn }: EventColumns = {}): FileKind<EventRow | null> {
  return {
    names: {
      project: projectColumn ? [projectColumn] : ["team_id", "project_id"],
      time: [timeColumn ?? "timestamp"],
      name: nameColumn ? [nameColumn] : ["event", "event_name"],
    },
    required: ["project", "time", ...(nameColumn ? ["name"] : [])],
    maxRows: 20_000_000,
    maxBytes: 4000 * MB,
    convert(row) {
      const project = row.read("project", asIdOrNull);
      // Read even with no project: a row that has neither is more likely a broken line than an event.
      const time = withinDateTime(row.time("time"));
      return project === null ? null : [project, time, row.read("name", asName)];
    },
  };
}

interface LoadedEvents {
  projects: string[];
  /** The time of the last event that is not in the future, or 0. */
  latest: number;
  leftOut: LeftOut[];
}

export async function loadEvents(
  reporter: Reporter,
  database: string,
  file: OpenedFile<EventRow | null>,
  now: Date,
): Promise<LoadedEvents> {
  const projects = new Set<string>();
  const counts = { noProject: 0, unusableId: 0, future: 0, named: 0 };
  let latest = 0;

  /** Remembers the id, and says whether a project can have it. */
  function admit(id: string): boolean {
    if (projects.has(id)) return true;
    if (!newProjectId.safeParse(id).success) return false;
    // A cell is a slice of the text around it, and would keep all of that in memory.
    projects.add(structuredClone(id));
    if (projects.size > projectsFile.maxRows) {
      const limit = counted(projectsFile.maxRows, "project");
      throw fileError(file.path, `it has more than the limit of ${limit}. Check --project-column`);
    }
    return true;
  }

  async function* keptEvents(): AsyncGenerator<EventRow[]> {
    for await (const batch of batchesOf(reporter, file)) {
      const kept: EventRow[] = [];
      for (const event of batch) {
        if (!event) counts.noProject++;
        else if (!admit(event[0])) counts.unusableId++;
        else kept.push(event);
      }
      for (const [, time, name] of kept) {
        // An event in the future comes from a wrong clock, and says nothing of when the export was made.
        if (time > now.getTime()) counts.future++;
        else latest = Math.max(latest, time);
        if (name) counts.named++;
      }
      yield kept;
    }
  }
  await insertEvents(database, keptEvents());

  remarkOn(reporter, file, { options: { project: "--project-column", name: "--name-column" } });
  if (counts.future)
    reporter.note(
      `${file.path} has ${counted(counts.future, "event")} dated after ${when(now)}, which no check counts.`,
    );
  if (projects.size && !counts.named)
    reporter.note(
      `${file.path} has no event names, which the built-in scanner needs. If a column holds them, add --name-column NAME.`,
    );
  const leftOut = leftOutOf(file.path, {
    "with no project id": counts.noProject,
    'with an id that no project can have (over 128 characters, with a NUL, "." or "..")': counts.unusableId,
  });
  return { projects: [...projects], latest, leftOut };
}
