import { beforeEach } from "vitest";
import { listen } from "../../packages/hosts/local/front.ts";
import { type PostgresEngine, postgresFront } from "../../packages/hosts/local/postgres.ts";
import { migrate } from "../../packages/runtime/migrate.ts";
import { connectPostgres } from "../../packages/runtime/postgres.ts";
import { START } from "./clock.ts";
import { databaseHelpers, emptyTables, startPostgres } from "./database.ts";
import { addShortcut } from "./shortcut.ts";

let engine: Promise<PostgresEngine> | undefined;

/** One for all the files that a worker runs. It ends with the worker. */
export function workerPostgres() {
  engine ??= startPostgres();
  return engine;
}

/** Postgres alone, migrated, and emptied before each test. */
export async function usePostgres() {
  const { url } = await listen(postgresFront(await workerPostgres(), "secret"), { unref: true });
  const DATABASE_URL = `${url.replace("http://", "postgres://test:secret@")}/test?neon_proxy=http`;
  addShortcut(DATABASE_URL, await workerPostgres());
  const db = connectPostgres({ DATABASE_URL });
  await migrate(db);
  const clock = { time: START };
  beforeEach(async () => {
    clock.time = START;
    await emptyTables(db);
  });
  return Object.assign(clock, databaseHelpers(db, clock));
}
