import { literal } from "../../runtime/clickhouse.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import type { WarmingSettings } from "../settings.ts";
import { deletedProjects } from "./deleted.ts";
import type { LogTables } from "./log-tables.ts";
import { findLogTables } from "./log-tables.ts";
import type { QueryLog } from "./query-log.ts";
import type { StoredRollup } from "./rollup-table.ts";
import { findRollup } from "./rollup-table.ts";

/** The log and the rollup as they are now, and whose requests to leave out. Each read of demand starts with one. */
export interface Reader extends QueryLog, LogTables {
  stored: StoredRollup;
  deleted: string[];
  blocklisted: string[];
  /** The one project to read, if not all. */
  only?: string;
  /** What gives the tenant, if the log is read by its SQL and not by its tags. */
  untagged?: string;
}

export async function openReader(log: QueryLog, db: Postgres, settings: WarmingSettings): Promise<Reader> {
  const [tables, stored, deleted] = [await findLogTables(log), await findRollup(log), await deletedProjects(db)];
  return { ...log, ...tables, stored, deleted, blocklisted: settings.BLOCKLIST };
}

/** A condition on `project_id`. The ids are one literal, however many, and `materialize` keeps them so. */
export function isAmong(ids: string[]): string {
  return ids.length
    ? `(project_id IN (SELECT arrayJoin(JSONExtract(materialize(${literal(JSON.stringify(ids))}), 'Array(String)'))))`
    : "0";
}

/** A condition on `project_id`: it is the reader's one project, if that has one. */
export function isWanted({ only }: Reader): string {
  return only === undefined ? "1" : `project_id = ${literal(only)}`;
}
