// usage: npm run simulate -- [--passes] [--from SEED] [--seeds COUNT]

import { parseArgs } from "node:util";
import { startAgent } from "../support/agent.ts";
import { startApplication } from "../support/application.ts";
import { startWorld } from "../support/world.ts";
import { simulatePasses } from "./passes/simulate.ts";
import { simulate } from "./simulate.ts";

const { values } = parseArgs({
  options: {
    passes: { type: "boolean" },
    from: { type: "string", default: "1" },
    seeds: { type: "string", default: "100" },
  },
});
const [from, seeds] = [Number(values.from), Number(values.seeds)];
const [world, agent] = await Promise.all([startWorld(), startAgent()]);
const application = await startApplication(world);
let failed = 0;
for (let seed = from; seed < from + seeds; seed++) {
  await (values.passes ? simulatePasses(world, application, seed) : simulate(world, agent, seed)).catch((error) => {
    failed++;
    console.error(error.message);
  });
  if (seed % 10 === 0) console.error(`seed ${seed}: ${failed} failed so far`);
}
await world.close();
console.log(`${seeds - failed} passed, ${failed} failed`);
process.exit(failed ? 1 : 0);
