// usage: npm run simulate -- [--from SEED] [--seeds COUNT]
import { parseArgs } from "node:util";
import { startAgent } from "../support/agent.ts";
import { startWorld } from "../support/world.ts";
import { simulate } from "./simulate.ts";

const { values } = parseArgs({
  options: { from: { type: "string", default: "1" }, seeds: { type: "string", default: "100" } },
});
const [from, seeds] = [Number(values.from), Number(values.seeds)];
const [world, agent] = await Promise.all([startWorld(), startAgent()]);
let failed = 0;
for (let seed = from; seed < from + seeds; seed++) {
  await simulate(world, agent, seed).catch((error) => {
    failed++;
    console.error(error.message);
  });
  if (seed % 10 === 0) console.error(`seed ${seed}: ${failed} failed so far`);
}
await world.close();
console.log(`${seeds - failed} passed, ${failed} failed`);
process.exit(failed ? 1 : 0);
