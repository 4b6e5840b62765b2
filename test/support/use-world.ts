import { beforeEach } from "vitest";
import { startWorld, type World } from "./world.ts";

let shared: Promise<World> | undefined;

/** One world for all the files that a worker runs, emptied before each test. It ends with the worker. */
export async function useWorld(): Promise<World> {
  shared ??= startWorld();
  const world = await shared;
  beforeEach(() => world.reset());
  return world;
}
