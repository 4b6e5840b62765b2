import { afterAll, beforeEach } from "vitest";
import { startWorld, type World } from "./world.ts";

/** One world for a test file, emptied before each test. */
export async function useWorld(): Promise<World> {
  const world = await startWorld();
  beforeEach(() => world.reset());
  afterAll(() => world.close());
  return world;
}
