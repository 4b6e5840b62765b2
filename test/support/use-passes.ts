import { afterAll, beforeEach } from "vitest";
import { floorTo, HOUR, MINUTE, plus } from "../../packages/runtime/time.ts";
import type { PassKind } from "../../packages/warming/forecast/due.ts";
import { readPasses } from "../../packages/warming/payoff/totals.ts";
import { manualPass } from "../../packages/warming/send/passes.ts";
import { connectWarmPlanner, planPass } from "../../packages/warming/send/warm-planner.ts";
import { HOURLY, startApplication } from "./application.ts";
import { range } from "./random.ts";
import { useWorld } from "./use-world.ts";

/** A world whose warms go to a test application, under the hourly policy. */
export async function usePasses(options?: Parameters<typeof useWorld>[0]) {
  const world = await useWorld(options);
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
    /** The next hour's scheduled pass, and its messages for some minutes. */
    async pass(minutes = 15, concurrency = 1) {
      await planNext();
      await world.runUntil(world.ago(-minutes * MINUTE), concurrency);
      return lastPass();
    },
    async manual(kind: Exclude<PassKind, "scheduled"> = "whole") {
      await planPass(connectWarmPlanner(world.host), manualPass(world.time, kind), () => 900_000);
      await world.drain(["warm"]);
      return lastPass();
    },
    /** For one project or several. Shape 0 has the most demand, and `more` adds to that of all. */
    addShapes: (projects: unknown, count: number, { more = 0, ...tags } = {}) =>
      world.addLog(
        ...[projects]
          .flat()
          .flatMap((project) =>
            range(count).map((n) =>
              world.runs(project, { kind: "WebQ", n }, (n ? 2 : 3) + more, { at: world.ago(2 * HOUR), ...tags }),
            ),
          ),
      ),
  };
}
