// Releases before 0.9 kept the history of requests in a ClickHouse table, the rollup. `migrate` and `local` both merge
// it into Postgres.

import { messageOf } from "../runtime/errors.ts";
import type { Host } from "../runtime/host.ts";
import { connectIngesting } from "../warming/ingest/ingest.ts";
import { findRollups, importRollup, type RollupTable } from "../warming/ingest/old-rollup.ts";
import type { Cli } from "./cli.ts";

interface Rollups {
  merged: RollupTable[];
  /** Why ClickHouse could not be asked for them, if so. */
  not_checked: string | null;
}

/** Most stages have none, so only one that is found and cannot be merged is an error. */
export async function mergeRollups({ progress }: Cli, host: Host): Promise<Rollups> {
  let merged: RollupTable[];
  try {
    merged = await findRollups(host.env);
  } catch (error) {
    return { merged: [], not_checked: messageOf(error) };
  }
  for (const table of merged) {
    progress(`Merging ClickHouse's table ${table} into Postgres`);
    await importRollup(connectIngesting(host), table).catch((cause) => {
      throw new Error(
        `Postgres is up to date, but ClickHouse's table ${table} could not be merged into it (${messageOf(cause)}). Fix that and run this again, or drop the table to go without its history.`,
        { cause },
      );
    });
  }
  return { merged, not_checked: null };
}

export function describeRollups({ merged, not_checked }: Rollups): string[] {
  if (not_checked)
    return [
      `Could not look in ClickHouse for the rollup table of a release before 0.9 (${not_checked}). If you have one, fix that and run this again, which keeps its history.`,
    ];
  return merged.map(
    (table) =>
      `Merged the history in ClickHouse's table ${table} into Postgres. The table is no longer used, and deleting a project no longer erases its queries there. Once this release is deployed, run DROP TABLE ${table}, with ON CLUSTER if it was created with that.`,
  );
}
