import { afterAll, beforeEach } from "vitest";
import { floorTo, HOUR, MINUTE, plus } from "../../packages/runtime/time.ts";
import { manualPass, readPasses } from "../../packages/warming/passes/passes.ts";
import { connectWarmPlanner, planPass } from "../../packages/warming/passes/warm-planner.ts";
import { HOURLY, startApplication } from "./application.ts";
import { range } from "./random.ts";
import { useWorld } from "./use-world.ts";

/** A world whose warms go to a test application, under the hourly policy. */
export async function usePasses() {
  const world = await useWorld();
  const application = await startApplication(world);
  afterAll(application.close);
  beforeEach(async () => {
    application.reset();
    world.configure(application.env);
    await world.set(HOURLY);
  });

  const lastPass = async () => (await readPasses(world.db, world.time, { limit: 1 }))[0];
  async function planNext() {
    world.time = plus(floorTo(world.time, HOUR), HOUR + 5 * MINUTE);
    await world.fire("warmPlanner");
  }
  return {
    world,
    application,
    lastPass,
    planNext,
    /** The next hour's scheduled pass, for as many minutes as its offsets take unless told otherwise. */
    async pass(minutes = 15, concurrency = 1) {
      await planNext();
      await world.runUntil(world.ago(-minutes * MINUTE), concurrency);
      return lastPass();
    },
    async manual(whole = true) {
      await planPass(connectWarmPlanner(world.host), manualPass(world.time, whole), () => 900_000);
      await world.drain(["warm"]);
      return lastPass();
    },
    /** Shape 0 has the most demand. */
    addShapes: (project: unknown, count: number, tags = {}) =>
      world.addLog(
        ...range(count).map((n) =>
          world.runs(project, { kind: "WebQ", n }, n ? 2 : 3, { at: world.ago(2 * HOUR), ...tags }),
        ),
      ),
  };
}
