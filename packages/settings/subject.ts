import type { Host } from "../runtime/host.ts";
import type { Postgres } from "../runtime/postgres.ts";
import type { Settings } from "./settings.ts";

/** What a read-only command looks at. */
export interface Subject {
  host: Host;
  db: Postgres;
  settings: Settings;
}
