// A request as the log shows it when the application tags nothing, in the style of five open-source dashboards.
import type { Logged } from "./cache.ts";
import { DAY } from "./fleet.ts";

const stamp = (seconds: number) => new Date(seconds * 1000).toISOString().replace("T", " ").slice(0, -1);
const midnight = (time: number) => Math.floor(time / DAY) * DAY;
const metric = ({ tags }: Logged) => `countIf(secret_column = '${Object.values(tags.query).join(" ")}')`;
const number = ({ tags }: Logged) => tags.team_id.replace(/\D/g, "");

/** For each, the column that gives the tenant, and the SQL. */
export const STYLES: Record<string, [column: string, sql: (row: Logged) => string]> = {
  // Dates, with the parameters filled in as casts.
  Plausible: [
    "site_id",
    (row) =>
      `SELECT ${metric(row)} FROM events_v2 AS e0 WHERE (e0.site_id = _CAST(${number(row)}, 'Int64')) AND (e0.timestamp >= _CAST('${stamp(midnight(row.time) - 6 * DAY).slice(0, 19)}', 'DateTime'))`,
  ],
  // Rounded times, as epochs.
  Umami: [
    "website_id",
    (row) =>
      `select ${metric(row)} from website_event where website_id = _CAST('${row.tags.team_id}', 'UUID') and created_at between fromUnixTimestamp64Milli(${(midnight(row.time) - 6 * DAY) * 1000}) and fromUnixTimestamp64Milli(${(midnight(row.time) + DAY) * 1000 - 1})`,
  ],
  // Times that are not rounded.
  Langfuse: [
    "project_id",
    (row) =>
      `SELECT ${metric(row)} FROM traces t JOIN scores s ON t.project_id = s.project_id WHERE t.project_id = '${row.tags.team_id}' AND t.timestamp >= _CAST('${stamp(row.time - row.ms / 1000 - 7 * DAY)}', 'DateTime64(3)')`,
  ],
  // Relative to now.
  OpenPanel: [
    "project_id",
    (row) =>
      `SELECT ${metric(row)} FROM events WHERE project_id IN ('${row.tags.team_id}') AND created_at >= today() - 7`,
  ],
  // A database for each tenant, and times in buckets.
  SigNoz: [
    "current_database",
    (row) => `SELECT ${metric(row)} FROM samples_v4 WHERE unix_milli >= ${Math.floor(row.time / 1800) * 1_800_000}`,
  ],
};
