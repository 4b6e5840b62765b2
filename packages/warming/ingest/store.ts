// The demand store: the tables `demand_days` and `demand_texts`. This file reads and erases; write.ts adds to them.

import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import type { Env } from "../../runtime/config.ts";
import { inPages } from "../../runtime/pages.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { connectPostgres, WARMING_TERMS } from "../../runtime/postgres.ts";
import { deleteInBatches } from "../../runtime/retention.ts";
import { DAY_SECONDS } from "../../runtime/time.ts";
import { dayOf } from "../forecast/history.ts";
import { MEMORY_DAYS } from "../forecast/memory.ts";
import type { WarmingSettings } from "../settings.ts";
import { configuredLog } from "./configured-log.ts";
import { decodeDay } from "./days.ts";
import type { ProjectDemand, QueryDay } from "./demand.ts";
import type { Span } from "./spans.ts";
import { lookbackStart, SLICE } from "./spans.ts";

export interface DemandStore {
  db: Postgres;
  scope: string;
  /** The profile's `dates`. */
  dates: string[];
}

/** It needs no ClickHouse. */
export function connectStore(env: Env): DemandStore {
  const { scope, profile } = configuredLog(env);
  return { db: connectPostgres(env, WARMING_TERMS), scope, dates: profile.dates };
}

/** The start of the oldest UTC day that the store keeps. */
export function keptFrom({ DAYS }: WarmingSettings, now: Date): number {
  return dayOf(lookbackStart(Math.max(DAYS, MEMORY_DAYS), now)) * DAY_SECONDS;
}

function isAmong(projects: string[] | undefined): Sql {
  return projects ? sql`project_id = any(${projects}::text[])` : sql`true`;
}

const dayRow = z.object({ project_id: z.string(), day: z.int(), version: z.int(), queries: z.string() });
export type DayRow = z.infer<typeof dayRow>;

/** The rows of the days that the span touches, by project and day. Without `projects`, those of all. */
export function readDays({ db, scope }: DemandStore, [from, to]: Span, projects?: string[]): AsyncGenerator<DayRow[]> {
  return inPages(
    db,
    dayRow,
    (last) => sql`
      select project_id, day, version, queries, octet_length(queries) as bytes from demand_days
      where scope = ${scope} and day between ${dayOf(from)} and ${dayOf(to)} and ${isAmong(projects)}
        and (project_id, day) > (${last?.project_id ?? ""}, ${last?.day ?? 0})
      order by project_id, day`,
  );
}

const storedText = z.object({ project_id: z.string(), text_id: z.string(), text: z.string() });

/** The texts of these projects that meet a condition, by their ids. One that does not meet `isFetched` is left empty. */
async function readTextsWhere(
  { db, scope }: DemandStore,
  projects: string[],
  condition: Sql,
  isFetched: Sql,
): Promise<Map<string, string>> {
  const pages = inPages(
    db,
    storedText,
    (last) => sql`
      select project_id, text_id, case when ${isFetched} then text else '' end as text,
        case when ${isFetched} then octet_length(text) else 0 end as bytes
      from demand_texts
      where scope = ${scope} and ${isAmong(projects)} and ${condition}
        and (project_id, text_id) > (${last?.project_id ?? ""}, ${last?.text_id ?? ""})
      order by project_id, text_id`,
  );
  // A text's id is a hash of its project too, so one map can serve several projects.
  const texts = new Map<string, string>();
  for await (const page of pages) for (const { text_id, text } of page) texts.set(text_id, text);
  return texts;
}

export function readTexts(store: DemandStore, projects: string[], ids: string[]): Promise<Map<string, string>> {
  return readTextsWhere(store, projects, sql`text_id = any(${ids}::text[])`, sql`true`);
}

/** Gives the projects of each page once all of their rows have been read. */
async function* wholeProjects(pages: AsyncIterable<DayRow[]>): AsyncGenerator<DayRow[]> {
  let waiting: DayRow[] = [];
  for await (const page of pages) {
    const rows = waiting.concat(page);
    const lastStarts = rows.findIndex(({ project_id }) => project_id === rows.at(-1)?.project_id);
    waiting = rows.slice(lastStarts);
    if (lastStarts) yield rows.slice(0, lastStarts);
  }
  if (waiting.length) yield waiting;
}

function within([from, to]: Span, queries: QueryDay[]): QueryDay[] {
  for (const query of queries) query.entries = query.entries.filter(({ first }) => first >= from && first <= to);
  return queries.filter(({ entries }) => entries.length);
}

/**
 * Each project's demand in a span, in the order of their ids' bytes. Of the texts it fetches only those that are needed
 * to tell which dates move.
 */
export async function* readDemand(store: DemandStore, span: Span, projects?: string[]): AsyncGenerator<ProjectDemand> {
  const isFetched = store.dates.length ? sql`has_dates` : sql`false`;
  for await (const rows of wholeProjects(readDays(store, span, projects))) {
    const byProject = Map.groupBy(rows, ({ project_id }) => project_id);
    const texts = await readTextsWhere(store, [...byProject.keys()], sql`last_day >= ${dayOf(span[0])}`, isFetched);
    for (const [project_id, days] of byProject) {
      const queries = days.flatMap((row) => within(span, decodeDay(row.day, row.queries)));
      if (queries.length) yield { project_id, queries, texts };
    }
  }
}

/** Those with a request or a warm on the days that the span touches. */
export async function storedProjects({ db, scope }: DemandStore, [from, to]: Span): Promise<string[]> {
  const rows = await db.rows(
    z.object({ project_id: z.string() }),
    sql`select distinct project_id from demand_days where scope = ${scope} and day between ${dayOf(from)} and ${dayOf(to)}`,
  );
  return rows.map(({ project_id }) => project_id);
}

/** In every scope. */
export async function sweepDemand(db: Postgres, settings: WarmingSettings, now: Date): Promise<void> {
  const from = keptFrom(settings, now);
  await deleteInBatches(db, "demand_slices", sql`slice < ${from / SLICE}`);
  await deleteInBatches(db, "demand_days", sql`day < ${dayOf(from)}`);
  await deleteInBatches(db, "demand_texts", sql`last_day < ${dayOf(from)}`);
}

/** Statements that erase the demand of the projects that meet a condition, in every scope. They must run under warming's lock. */
export function erasingDemand(condition: Sql): Sql[] {
  return [sql`delete from demand_days where ${condition}`, sql`delete from demand_texts where ${condition}`];
}

/** For when the log is replaced by another. */
export function forgetDemand(db: Postgres): Promise<void> {
  return db.run(sql`truncate demand_slices, demand_days, demand_texts, forecasts`);
}
