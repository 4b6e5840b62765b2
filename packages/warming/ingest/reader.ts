import type { Postgres } from "../../runtime/postgres.ts";
import type { WarmingSettings } from "../settings.ts";
import { barredProjects } from "./deleted.ts";
import type { LogTables } from "./log-tables.ts";
import { findLogTables } from "./log-tables.ts";
import type { QueryLog } from "./query-log.ts";

/** The log's tables as they are now, and whose requests to leave out. Each read of the log starts with one. */
export interface Reader extends QueryLog, LogTables {
  barred: string[];
  /** What gives the tenant, if the log is read by its SQL and not by its tags. */
  untagged?: string;
}

export async function openReader(
  log: QueryLog,
  db: Postgres,
  settings: Pick<WarmingSettings, "BLOCKLIST">,
): Promise<Reader> {
  return { ...log, ...(await findLogTables(log)), barred: [...(await barredProjects(db, settings))] };
}
