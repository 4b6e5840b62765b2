// Reads that count the events of many roots at once, each with its children.

import * as z from "zod";
import { literal, tupleFields } from "../../runtime/clickhouse-sql.ts";
import type { EventsTable } from "../projects/events-table.ts";

/** Such a read passes over much of the table, and carries its projects in its text. */
export const FLEET_READ_SETTINGS = { max_query_size: "8000000", max_rows_to_read: "0", max_bytes_to_read: "0" };

const MEMBER = tupleFields("member", ["id", "root", "atMs"]);

/** Ids are cast to this, so that the table's index is used. */
export async function projectType(table: EventsTable): Promise<string> {
  const { type } = await table.clickhouse.one(z.object({ type: z.string() }), {
    sql: `SELECT toTypeName(assumeNotNull(any(${table.project}))) AS type FROM ${table.table.sql} WHERE 0`,
    seconds: 10,
  });
  return type;
}

/** A root with its children, at some time. */
export interface Moment {
  family: string[];
  at: Date;
}

/**
 * A WITH clause for `_members`, which has a row for each id: `_project`, `root`, which is the index in `moments`, and
 * `at_ms`. The ids travel in the statement's text, since parameters are limited to 128 KB and a read-only user has no
 * table to put them in. `type` is the `projectType`.
 */
export function withMembers(moments: Moment[], type: string): string {
  const members = moments.flatMap(({ family, at }, root) => family.map((id) => [id, root, at.getTime()]));
  return `
    WITH _members AS (
      SELECT accurateCastOrNull(${MEMBER.id}, ${literal(type)}) AS _project, ${MEMBER.root} AS root, ${MEMBER.atMs} AS at_ms
      FROM (SELECT arrayJoin(JSONExtract(${literal(JSON.stringify(members))}, 'Array(Tuple(String, UInt32, Int64))')) AS member)
      WHERE _project IS NOT NULL
    )`;
}
