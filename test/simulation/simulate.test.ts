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

/** This file also runs over real servers, where it plays other seeds. `npm run simulate` plays many more. */
const FIRST_SEED = process.env.TEST_POSTGRES_URL ? 2 : 0;

test("every promise holds through a seed's faults, and the seed repeats exactly", async () => {
  const story = await simulate(world, agent, FIRST_SEED);
  expect(story).toContainEqual(expect.stringContaining("check #1"));
  expect(await simulate(world, agent, FIRST_SEED)).toEqual(story);
});

test.each([FIRST_SEED, FIRST_SEED + 1])(
  "every promise of the warm passes holds through the faults of seed %i",
  async (seed) => {
    const { passes } = await simulatePasses(world, application, seed);
    expect(passes.some(({ warmed }) => warmed)).toBe(true);
  },
);
