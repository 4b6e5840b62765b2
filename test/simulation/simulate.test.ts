import { afterAll, expect, test } from "vitest";
import { startAgent } from "../support/agent.ts";
import { startApplication } from "../support/application.ts";
import { range } from "../support/random.ts";
import { useWorld } from "../support/use-world.ts";
import { simulatePasses } from "./passes/simulate.ts";
import { simulate } from "./simulate.ts";

const world = await useWorld();
const agent = await startAgent();
const application = await startApplication(world);
afterAll(agent.close);
afterAll(application.close);

test.each(range(2))("every promise holds through the faults of seed %i", async (seed) => {
  await expect(simulate(world, agent, seed)).resolves.toContainEqual(expect.stringContaining("check #1"));
});

test("a seed repeats exactly", async () => {
  expect(await simulate(world, agent, 7)).toEqual(await simulate(world, agent, 7));
});

test.each(range(4))("every promise of the warm passes holds through the faults of seed %i", async (seed) => {
  const { passes } = await simulatePasses(world, application, seed);
  expect(passes.some(({ warmed }) => warmed)).toBe(true);
});
