import { beforeEach } from "vitest";
import { execute } from "../../packages/hosts/local/clickhouse-engine.ts";
import { addShortcut } from "./shortcut.ts";
import { workerPostgres } from "./use-postgres.ts";
import { startWorld, type World } from "./world.ts";

let shared: Promise<World> | undefined;

async function startShared(): Promise<World> {
  const postgres = await workerPostgres();
  const world = await startWorld({ postgres });
  addShortcut(world.host.env.DATABASE_URL, postgres, (body, answer) => {
    if (world.fault) return undefined;
    world.calls.push({ service: "postgres", body });
    return world.clock.standStill(answer);
  });
  return world;
}

/**
 * One world for all the files that a worker runs, emptied before each test. It ends with the worker.
 *
 * ClickHouse takes seconds to boot, which no test should pay for out of its own time. So it boots here, unless the file says
 * that it reads no ClickHouse. If it then does, the engine boots on first use.
 */
export async function useWorld({ readsClickHouse = true } = {}): Promise<World> {
  shared ??= startShared();
  const [world] = await Promise.all([shared, readsClickHouse && execute("SELECT 1")]);
  beforeEach(() => world.reset());
  return world;
}
