import type { Host } from "../runtime/host.ts";
import type { Postgres } from "../runtime/postgres.ts";
import type { Settings } from "./settings.ts";

/** What a read-only command looks at. */
export interface Subject {
  host: Host;
  db: Postgres;
  settings: Settings;
}

/** `server` is a ClickHouse with no list of projects, and `projects` is one with a file of them. */
export type Source = "stage" | "server" | "projects" | "files";

/** An `export` ends when it was made, so warms after its last row could not be scored. A `live` log goes up to now. */
export type LogSource = "none" | "export" | "live";
