import type * as z from "zod";
import { asBoolean, asId, asName, isBlank } from "../../files/cells.ts";
import type { FileKind, OpenedFile } from "../../files/read.ts";
import type { Row } from "../../files/row.ts";
import { describeIssues, InputError } from "../../runtime/errors.ts";
import { newProjectId, storableText } from "../../runtime/ids.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { firstWithValue } from "../../suggestions/projects/projects.ts";
import { type PlacedProject, type ProjectInput, upsertProjects } from "../../suggestions/projects/upsert.ts";
import { batchesOf, MB, ownNames, type Reporter, remarkOn } from "./reading.ts";

const NAME = storableText.max(1000, "must be at most 1,000 characters");
const FLAG_DEFAULTS = { ingested_event: true, ai_approved: false, set_up: false };
const FLAGS = ["ingested_event", "ai_approved", "set_up"] as const;
const TIMES = ["last_engaged_at", "last_member_login_at", "last_seen_at"] as const;

/** The columns that an empty cell resets. `last_seen_at` is not one, since it only moves forward. */
const RESETTABLE = ["name", "parent_id", ...FLAGS, "last_engaged_at", "last_member_login_at"] as const;
type Resettable = (typeof RESETTABLE)[number];

function checked(schema: z.ZodType, text: string): string {
  const { error } = schema.safeParse(text);
  if (error) throw new Error(describeIssues(error));
  return text;
}

const asProjectId = (value: unknown): string => checked(newProjectId, asId(value));

function projectIn(row: Row): ProjectInput {
  const gives = (column: string): boolean => row.has(column) && !row.omits(column);
  const isEmpty = (column: string): boolean => row.read(column, isBlank);
  const project: ProjectInput = { id: row.read("id", asProjectId) };
  if (gives("name")) project.name = row.read("name", (value) => checked(NAME, asName(value))) || null;
  if (gives("parent_id")) project.parent_id = isEmpty("parent_id") ? null : row.read("parent_id", asProjectId);
  for (const flag of FLAGS.filter(gives))
    project[flag] = isEmpty(flag) ? FLAG_DEFAULTS[flag] : row.read(flag, asBoolean);
  for (const time of TIMES.filter(gives)) project[time] = isEmpty(time) ? null : new Date(row.time(time)).toISOString();
  return project;
}

/** An empty cell means none, or a flag's default. A column that the file lacks keeps its stored value. */
export const projectsFile: FileKind<PlacedProject> = {
  names: { id: ["id", "project_id", "team_id"], ...ownNames("name", "parent_id", ...FLAGS, ...TIMES) },
  required: ["id"],
  maxRows: 2_000_000,
  maxBytes: 500 * MB,
  convert: (row) => ({ place: row.place, project: projectIn(row) }),
};

interface Omissions {
  column: Resettable;
  /** The line of each project whose row lacks the column's key. */
  lines: Map<string, number>;
}

/**
 * A JSON row that lacks a key may mean "keep it", or come from an exporter that leaves nulls out. The two differ only
 * where a value is stored, and to guess there could leave a withdrawn approval standing.
 */
async function refuseOmissions(db: Postgres, path: string, { column, lines }: Omissions): Promise<void> {
  const empty = Object(FLAG_DEFAULTS)[column] ?? null;
  const id = await firstWithValue(db, column, empty, [...lines.keys()]);
  if (id === undefined) return;
  throw new InputError(
    `${path}, line ${lines.get(id)}: project "${id}" has no ${column}, though other rows do. That could mean to keep ` +
      `its stored value or to clear it, so nothing was imported. Give ${column} on every row, with null to clear it.`,
  );
}

/** Stores all the rows that `accepts` lets through, or none of them. Gives the number of projects. */
export function importProjects(
  reporter: Reporter,
  db: Postgres,
  file: OpenedFile<PlacedProject>,
  now: Date,
  accepts: (project: ProjectInput) => boolean = () => true,
): Promise<number> {
  const omissions = RESETTABLE.filter(file.has).map((column): Omissions => ({ column, lines: new Map() }));

  async function* rows(): AsyncGenerator<PlacedProject> {
    for await (const batch of batchesOf(reporter, file)) {
      for (const { place, project } of batch.filter((row) => accepts(row.project))) {
        for (const { column, lines } of omissions) if (!(column in project)) lines.set(project.id, place);
        yield { place, project };
      }
    }
    for (const omitted of omissions) await refuseOmissions(db, file.path, omitted);
    remarkOn(reporter, file, { onIgnored: true });
    reporter.progress("Storing the projects");
  }
  return upsertProjects(db, rows(), `${file.path}, line`, now);
}
