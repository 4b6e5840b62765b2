// Merges what was read into the demand store. It is safe to repeat, to cut off at any point, and to run twice at once.

import sql from "sql-template-tag";
import * as z from "zod";
import { inBatches } from "../../runtime/batches.ts";
import { DAY_SECONDS } from "../../runtime/time.ts";
import { HOLE } from "../application/dates.ts";
import { decodeDay, encodeDay } from "./days.ts";
import type { ProjectDemand, QueryDay } from "./demand.ts";
import { mergeQueries } from "./demand.ts";
import type { Limits } from "./limits.ts";
import { TEXT_OVERHEAD, withinLimits } from "./limits.ts";
import type { Span } from "./spans.ts";
import type { DayRow, DemandStore } from "./store.ts";
import { readDays, readDemand } from "./store.ts";

/** Each write holds warming's lock, which the sender needs every few seconds. One of this size takes a tenth of a second. */
export const WRITE_BYTES = 2_000_000;
const ALL_TIME: Span = [0, 2 ** 32];

/** Checked under the same lock that a deletion takes, so that a read which began before it cannot undo it. */
const NOT_DELETED = sql`not exists (select from deleted_projects d where d.project_id = given.project_id)`;

interface NewText {
  project_id: string;
  text_id: string;
  text: string;
  has_dates: boolean;
  last_day: number;
}

/** `version` is one more than that of the row which it was merged with. */
type NewDay = DayRow & { is_trimmed: boolean };

function bytesOfText(text: string): number {
  return Buffer.byteLength(text) + TEXT_OVERHEAD;
}

function sizeOf({ texts, queries }: ProjectDemand): number {
  const ofTexts = texts.values().reduce((sum, text) => sum + bytesOfText(text), 0);
  return queries.reduce((sum, { entries }) => sum + 50 + 20 * entries.length, ofTexts);
}

function newTexts({ project_id, texts, queries }: ProjectDemand): NewText[] {
  const lastDays = new Map<string, number>();
  for (const { text_id, day } of queries) lastDays.set(text_id, Math.max(day, lastDays.get(text_id) ?? 0));
  return Array.from(lastDays, ([text_id, last_day]) => {
    const text = texts.get(text_id) ?? "";
    return { project_id, text_id, text, has_dates: text.includes(HOLE), last_day };
  });
}

/** The rows for the days of `read` that differ from the stored ones. `queries` is all that those days are to hold. */
function newDays(read: ProjectDemand, stored: DayRow[], queries: QueryDay[], is_trimmed: boolean): NewDay[] {
  const byDay = Map.groupBy(queries, ({ day }) => day);
  return [...new Set(read.queries.map(({ day }) => day))].flatMap((day) => {
    const [before, after] = [stored.find((row) => row.day === day), encodeDay(byDay.get(day) ?? [])];
    if (after === before?.queries && !is_trimmed) return [];
    return { project_id: read.project_id, day, version: (before?.version ?? 0) + 1, queries: after, is_trimmed };
  });
}

async function readStoredTextBytes({ db, scope }: DemandStore, projects: string[]): Promise<Map<string, number>> {
  const rows = await db.rows(
    z.object({ project_id: z.string(), bytes: z.number() }),
    sql`
      select project_id, sum(octet_length(text) + ${TEXT_OVERHEAD})::float8 as bytes from demand_texts
      where scope = ${scope} and project_id = any(${projects}::text[]) group by project_id`,
  );
  return new Map(rows.map(({ project_id, bytes }) => [project_id, bytes]));
}

/** For a project that may be over a limit. It takes all of its demand to tell which queries are the least requested. */
async function trim(
  store: DemandStore,
  limits: Limits,
  read: ProjectDemand,
  stored: DayRow[],
): Promise<{ texts: NewText[]; days: NewDay[] }> {
  const { project_id } = read;
  const isOwn = sql`scope = ${store.scope} and project_id = ${project_id}`;
  const [before] = await Array.fromAsync(readDemand(store, ALL_TIME, [project_id]));
  const sizes = await store.db.rows(
    z.object({ text_id: z.string(), bytes: z.number() }),
    sql`select text_id, octet_length(text) + ${TEXT_OVERHEAD} as bytes from demand_texts where ${isOwn} order by last_day desc`,
  );
  const textBytes = new Map(sizes.map(({ text_id, bytes }) => [text_id, bytes]));
  for (const [id, text] of read.texts) textBytes.set(id, bytesOfText(text));
  const whole = {
    project_id,
    queries: mergeQueries(before?.queries ?? [], read.queries),
    texts: new Map([...(before?.texts ?? []), ...read.texts]),
  };

  const kept = withinLimits(whole, textBytes, store.dates, limits);
  const dropped = sizes.map(({ text_id }) => text_id).filter((id) => !kept.texts.has(id));
  await store.db.run(sql`delete from demand_texts where ${isOwn} and text_id = any(${dropped}::text[])`);
  const isTrimmed = kept.texts.size < textBytes.size || kept.queries.length < whole.queries.length;
  return {
    texts: newTexts(read).filter(({ text_id }) => kept.texts.has(text_id)),
    days: newDays(read, stored, kept.queries, isTrimmed),
  };
}

async function writeTexts({ db, scope }: DemandStore, texts: NewText[]): Promise<void> {
  await db.inTurn(
    z.unknown(),
    sql`
      insert into demand_texts (project_id, text_id, scope, last_day, has_dates, text)
      select project_id, text_id, ${scope}, last_day, has_dates, text
      from json_populate_recordset(null::demand_texts, ${JSON.stringify(texts)}) given where ${NOT_DELETED}
      on conflict (project_id, text_id, scope) do update set last_day = excluded.last_day
      where demand_texts.last_day < excluded.last_day`,
  );
}

/** Gives the projects of the rows that were not written, because another writer has changed them since they were read. */
async function writeDays({ db, scope }: DemandStore, days: NewDay[]): Promise<string[]> {
  const lost = await db.inTurn(
    z.object({ project_id: z.string() }),
    sql`
      with wanted as (
        select * from json_populate_recordset(null::demand_days, ${JSON.stringify(days)}) given where ${NOT_DELETED}
      ), written as (
        insert into demand_days (project_id, day, scope, version, is_trimmed, queries)
        select project_id, day, ${scope}, version, is_trimmed, queries from wanted
        on conflict (project_id, day, scope) do update set version = excluded.version, queries = excluded.queries,
          is_trimmed = demand_days.is_trimmed or excluded.is_trimmed
        where demand_days.version = excluded.version - 1
        returning project_id, day
      )
      select project_id from (select project_id, day from wanted except select project_id, day from written) lost`,
  );
  return lost.map(({ project_id }) => project_id);
}

/** Changes what was read of a project, in view of what is stored of the same days. */
type Adjust = (read: QueryDay[], stored: QueryDay[]) => QueryDay[];

/** Each project may be there once. Gives those that must be merged again. */
async function mergeOnce(
  store: DemandStore,
  limits: Limits,
  projects: ProjectDemand[],
  adjust: Adjust,
): Promise<ProjectDemand[]> {
  const ids = projects.map(({ project_id }) => project_id);
  const daysRead = [...new Set(projects.flatMap(({ queries }) => queries.map(({ day }) => day)))];
  const span: Span = [Math.min(...daysRead) * DAY_SECONDS, Math.max(...daysRead) * DAY_SECONDS];
  const storedDays = Map.groupBy((await Array.fromAsync(readDays(store, span, ids))).flat(), (row) => row.project_id);
  const storedTextBytes = await readStoredTextBytes(store, ids);

  const changes = await Array.fromAsync(projects, (project) => {
    const stored = storedDays.get(project.project_id) ?? [];
    const before = stored.flatMap(({ day, queries }) => decodeDay(day, queries));
    const read = { ...project, queries: adjust(project.queries, before) };
    const [texts, days] = [newTexts(read), newDays(read, stored, mergeQueries(before, read.queries), false)];
    // Most of these texts are stored already, so this counts them twice. `trim` counts exactly.
    const textBytes = texts.reduce(
      (sum, { text }) => sum + bytesOfText(text),
      storedTextBytes.get(read.project_id) ?? 0,
    );
    const fits = textBytes <= limits.texts && days.every(({ queries }) => queries.length <= limits.day);
    return fits ? { texts, days } : trim(store, limits, read, stored);
  });

  // Texts go first, so that a selection never meets a count whose text is still to come.
  await writeTexts(
    store,
    changes.flatMap(({ texts }) => texts),
  );
  const batches = inBatches(
    changes.flatMap(({ days }) => days),
    { bytes: WRITE_BYTES, size: ({ queries }) => queries.length + 100 },
  );
  const lost = new Set((await Array.fromAsync(batches, (batch) => writeDays(store, batch))).flat());
  return projects.filter(({ project_id }) => lost.has(project_id));
}

/** A project may come in several parts, of which all but the last must have over `WRITE_BYTES` of texts. */
export async function storeDemand(
  store: DemandStore,
  limits: Limits,
  projects: Iterable<ProjectDemand> | AsyncIterable<ProjectDemand>,
  adjust: Adjust = (read) => read,
): Promise<void> {
  for await (const batch of inBatches(projects, { bytes: WRITE_BYTES, size: sizeOf })) {
    for (let left = batch; left.length; ) left = await mergeOnce(store, limits, left, adjust);
  }
}
