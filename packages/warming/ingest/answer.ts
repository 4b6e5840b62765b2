// Demand on its way from ClickHouse. Most of its bytes are texts, so the answer has a row for each text, and queries that
// differ only in their dates share one.

import * as z from "zod";
import type { ClickHouse } from "../../runtime/clickhouse.ts";
import { literal } from "../../runtime/clickhouse-sql.ts";
import { ServiceError } from "../../runtime/errors.ts";
import { wholeNumber } from "../../runtime/json.ts";
import { DATE, DATE_AFTER_START, HOLE } from "../application/dates.ts";
import type { Entry, ProjectDemand } from "./demand.ts";
import { inDays, requestsIn } from "./demand.ts";
import type { FlawCounts } from "./flaws.ts";
import { FLAWS } from "./flaws.ts";
import { LOG_READ_SETTINGS } from "./query-log.ts";

/** A text with more dates than this is taken as it stands. */
const MOST_DATES = 32;

/**
 * Takes a row for each exact query, with the columns `project`, `flaw`, `variant_id`, `shape_hash`, `query` and
 * `entries`. Each entry is a tuple of its kind, first time, last time, count and slowest duration.
 */
export function byText(queries: string): string {
  return `
    SELECT project AS project_id, flaw, toString(sipHash64(project, text)) AS text_id, text,
      groupArray((toString(variant_id), lower(hex(shape_hash)), dates, entries)) AS queries
    FROM (
      SELECT project, flaw, variant_id, shape_hash, entries, extractAll(query, ${literal(DATE)}) AS found,
        if(length(found) <= ${MOST_DATES}, found, []) AS dates,
        if(empty(dates), query, replaceRegexpAll(query, ${literal(DATE_AFTER_START)}, ${literal(`\\1${HOLE}`)})) AS text
      FROM (${queries})
    )
    GROUP BY project, flaw, text`;
}

const entry = z
  .tuple([z.int(), z.int(), z.int(), wholeNumber, z.int()])
  .transform(([kind, first, last, count, ms]): Entry => ({ kind, first, last, count, ms }));

export const textRow = z.object({
  project_id: z.string(),
  flaw: z.enum(["", ...FLAWS]),
  text_id: z.string(),
  text: z.string(),
  queries: z.array(z.tuple([z.string(), z.string(), z.array(z.string()), z.array(entry)])),
});
export type TextRow = z.infer<typeof textRow>;

interface DemandStatement {
  /** It stands in a comment in the statement, so that operators and tests can tell our reads apart. */
  name: string;
  /** It gives the columns of `byText`, and may add one more, which must be an array. */
  sql: string;
  addsColumn?: boolean;
  seconds: number;
}

/**
 * The answer's rows, project by project, with the flawed ones first. A connection can close cleanly in the middle of an
 * answer, which would read as less demand. So the statement ends on a row with no queries, and this throws without it.
 */
export async function* streamTexts<Row extends TextRow>(
  clickhouse: ClickHouse,
  row: z.ZodType<Row>,
  { name, sql, addsColumn, seconds }: DemandStatement,
): AsyncGenerator<Row> {
  const rows = clickhouse.stream(row, {
    sql: `
      SELECT /* forerunner: ${name} */ * FROM (${sql} UNION ALL SELECT '', '', '', '', []${addsColumn ? ", []" : ""})
      ORDER BY empty(queries), flaw = '', cityHash64(project_id), project_id`,
    seconds,
    settings: LOG_READ_SETTINGS,
  });
  let isAtEnd = false;
  for await (const found of rows) {
    isAtEnd = !found.queries.length;
    if (!isAtEnd) yield found;
  }
  if (!isAtEnd) throw new ServiceError("ClickHouse", "the answer was cut short");
}

function entriesOf({ queries }: TextRow): Entry[] {
  return queries.flatMap(([, , , entries]) => entries);
}

/** Users' requests in those of these rows that are flawed. `counts` takes only the entries to count. */
export function flawsAmong(rows: TextRow[], counts: (entry: Entry) => boolean = () => true): FlawCounts {
  const totals = rows.filter(({ flaw }) => flaw).map((row) => [row.flaw, requestsIn(entriesOf(row).filter(counts))]);
  return Object.fromEntries(totals.filter(([, requests]) => requests));
}

/**
 * Gathers the rows of each project, and hands the flawed ones to `onFlawed`. A project whose texts pass `mostBytes` comes
 * in several parts.
 */
export async function* byProject(
  rows: AsyncIterable<TextRow>,
  onFlawed: (row: TextRow) => void = () => {},
  mostBytes = Infinity,
): AsyncGenerator<ProjectDemand> {
  let project: ProjectDemand | undefined;
  let bytes = 0;
  for await (const row of rows) {
    const { project_id, flaw, text_id, text, queries } = row;
    if (flaw) {
      onFlawed(row);
      continue;
    }
    if (project?.project_id !== project_id || bytes > mostBytes) {
      if (project) yield project;
      project = { project_id, queries: [], texts: new Map() };
      bytes = 0;
    }
    bytes += text.length;
    project.texts.set(text_id, text);
    for (const [variant_id, shape_id, dates, entries] of queries)
      project.queries.push(...inDays({ variant_id, shape_id, text_id, dates, entries }));
  }
  if (project) yield project;
}
