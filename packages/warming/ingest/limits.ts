// The store's limits, so that no tenant can fill it with queries that are never asked for again.

import sql from "sql-template-tag";
import * as z from "zod";
import { counted } from "../../presentation/words.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { epochSeconds } from "../../runtime/time.ts";
import { dayOf } from "../forecast/history.ts";
import { MEMORY_DAYS } from "../forecast/memory.ts";
import { encodeDay } from "./days.ts";
import type { ProjectDemand, QueryDay } from "./demand.ts";
import { requestsIn } from "./demand.ts";
import { variantsOf } from "./variants.ts";

/** In bytes, for one project. */
export interface Limits {
  /** All of its texts. */
  texts: number;
  /** Its counts of one day. */
  day: number;
}

/** Some 17,000 texts of 1 KB, and each day 600 queries that are asked for in every quarter of a ten-hour day. */
export const PROJECT_LIMITS: Limits = { texts: 20_000_000, day: 500_000 };
/** For all projects and scopes. That is over ten times what 24,000 projects with 400,000 queries take. */
const STORE_BYTES = 20_000_000_000;
/** About what Postgres adds to a text, in its row and its indexes. */
export const TEXT_OVERHEAD = 200;

/** Once the store is full, each project is held to an even share of it. Most are far below that, and lose nothing. */
export async function limitsInForce(db: Postgres, storeBytes = STORE_BYTES): Promise<Limits> {
  // The tables' files are never much smaller than their rows, and their size is known without a scan.
  const [full] = await db.rows(
    z.object({ projects: z.number() }),
    sql`
      select (select count(distinct project_id) from demand_days)::int as projects
      where case when pg_total_relation_size('demand_days') + pg_total_relation_size('demand_texts') > ${storeBytes} then
        (select sum(pg_column_size(queries)) from demand_days)
          + (select sum(pg_column_size(text) + ${TEXT_OVERHEAD}) from demand_texts) > ${storeBytes} end`,
  );
  if (!full) return PROJECT_LIMITS;
  const { texts, day } = PROJECT_LIMITS;
  const scale = Math.min(storeBytes / full.projects / (texts + MEMORY_DAYS * day), 1);
  return { texts: scale * texts, day: scale * day };
}

/** Those that fit, the most requested first. Among equals the earlier wins, so that one-offs do not push each other out. */
function mostRequested<Item>(
  items: Item[],
  requestsOf: (item: Item) => number,
  bytesOf: (item: Item) => number,
  limit: number,
): Item[] {
  let left = limit;
  return items
    .toSorted((a, b) => requestsOf(b) - requestsOf(a))
    .filter((item) => {
      if (bytesOf(item) > left) return false;
      left -= bytesOf(item);
      return true;
    });
}

/**
 * What fits of all that is known of a project. `textBytes` has the size of each text, the stored ones first. A query whose
 * text goes keeps its counts, so that it can win its text back when it is asked for again.
 */
export function withinLimits(
  project: ProjectDemand,
  textBytes: Map<string, number>,
  dates: string[],
  limits: Limits,
): { queries: QueryDay[]; texts: Set<string> } {
  const [ofQuery, ofText] = [new Map<QueryDay, number>(), new Map<string, number>()];
  for (const { entries, days } of variantsOf(project, dates)) {
    const requests = requestsIn(entries);
    for (const query of days) {
      ofQuery.set(query, requests);
      ofText.set(query.text_id, Math.max(requests, ofText.get(query.text_id) ?? 0));
    }
  }
  const queries = [...Map.groupBy(project.queries, ({ day }) => day).values()].flatMap((ofDay) =>
    mostRequested(
      ofDay,
      (query) => ofQuery.get(query) ?? 0,
      (query) => encodeDay([query]).length,
      limits.day,
    ),
  );
  const texts = mostRequested(
    [...textBytes.keys()],
    (id) => ofText.get(id) ?? 0,
    (id) => textBytes.get(id) ?? 0,
    limits.texts,
  );
  return { queries, texts: new Set(texts) };
}

const SHOWN_PROJECTS = 10;

/** Which of the store's limits have been reached. */
export interface Binding {
  is_full: boolean;
  /** The projects that lost a text or a count to a limit, today or yesterday. */
  trimmed_projects: string[];
}

export async function readBinding(db: Postgres, now: Date, storeBytes = STORE_BYTES): Promise<Binding> {
  const trimmed = await db.rows(
    z.object({ project_id: z.string() }),
    sql`select distinct project_id from demand_days where is_trimmed and day >= ${dayOf(epochSeconds(now)) - 1} order by 1`,
  );
  return {
    is_full: (await limitsInForce(db, storeBytes)) !== PROJECT_LIMITS,
    trimmed_projects: trimmed.map(({ project_id }) => project_id),
  };
}

/** Undefined unless a limit has been reached. */
export function describeBinding({ is_full, trimmed_projects: ids }: Binding): string | undefined {
  const named = `${ids.slice(0, SHOWN_PROJECTS).join(", ")}${ids.length > SHOWN_PROJECTS ? ", …" : ""}`;
  const sentences = [
    is_full &&
      `The demand store has reached ${STORE_BYTES / 1e9} GB, so each project is held to an even share of that.`,
    ids.length > 0 &&
      `${counted(ids.length, "project")} (${named}) sent more different queries than the demand store keeps for one project. The least requested were dropped, and cannot be warmed.`,
  ];
  return sentences.filter(Boolean).join(" ") || undefined;
}
