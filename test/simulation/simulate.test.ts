import { afterAll, expect, test } from "vitest";
import { startAgent } from "../support/agent.ts";
import { startApplication } from "../support/application.ts";
import { useWorld } from "../support/use-world.ts";
import { simulatePasses } from "./passes/simulate.ts";
import { simulate } from "./simulate.ts";

const world = await useWorld();
const agent = await startAgent();
const application = await startApplication(world);
afterAll(agent.close);
afterAll(application.close);

// `npm run simulate` runs many more seeds.
test("every promise holds through a seed's faults", { tags: "race" }, async () => {
  expect(await simulate(world, agent, 2)).toContainEqual(expect.stringContaining("check #1"));
});

test("a seed repeats exactly", { tags: "study" }, async () => {
  expect(await simulate(world, agent, 2)).toEqual(await simulate(world, agent, 2));
});

test("every promise of the warm passes holds through a seed's faults", { tags: "race" }, async () => {
  const { passes, sent } = await simulatePasses(world, application, 2);
  expect(passes.some(({ warmed }) => warmed)).toBe(true);
  expect(sent.some(({ isRequested, force }) => isRequested && force)).toBe(true);
});
