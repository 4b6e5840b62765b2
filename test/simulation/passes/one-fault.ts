// Single passes of the larger fleet, each with one fault. Each function gives the promise that is broken, if any.
import sql from "sql-template-tag";
import { MINUTE, SECOND } from "../../../packages/runtime/time.ts";
import type { Random } from "../../support/random.ts";
import type { World } from "../../support/world.ts";
import { BUSY_HOURS, chooseFailing, loadLargeFleet, PROFILE, runPass } from "./recovery.ts";
import type { TestApplication } from "./simulate.ts";

type Note = (text: string) => void;

/** The fleet's warms are estimated at half a second each, so a pass needs about 260 s of this. */
const BUDGET_SECONDS = 400;

async function startFleet(world: World, application: TestApplication, concurrency: number) {
  await world.reset();
  application.reset();
  world.configure({ ...application.env, ...PROFILE, WARM_CONCURRENCY: String(concurrency) });
  await loadLargeFleet(world, false);
  await world.set({ WEB_ANALYTICS_WARMING_BUDGET_SECONDS: BUDGET_SECONDS });
}

async function computed(world: World, ms: number) {
  await world.clock.keepWaiting(ms);
  return Response.json({ is_cached: false });
}

async function projectsWithColdWarms(world: World): Promise<string[]> {
  const rows = await world.rows(sql`select distinct project_id from warms where outcome is distinct from 'warmed'`);
  return rows.map(({ project_id }) => project_id);
}

/**
 * In mid-pass the application refuses everything for a while, as during a deploy. The warms that it had begun still
 * finish, some of them after it is back. The promise: that costs no warm, and raises no alarm about the token.
 */
export async function simulateDeploy(world: World, application: TestApplication, random: Random, note: Note) {
  await startFleet(world, application, random.pick([2, 10]));
  const [status, seconds, afterRequests] = [random.pick([404, 401]), random.pick([2, 10, 600]), 50 + random.int(300)];
  note(JSON.stringify({ status, seconds, afterRequests }));

  let backAt = 0;
  application.misbehave = () => {
    if (!backAt && application.requests.length > afterRequests) backAt = world.ago(-seconds * SECOND);
    if (world.ago(0) < backAt) return new Response("", { status });
    return computed(world, application.requests.length % 150 ? 200 : 15 * SECOND);
  };
  await runPass(world, 0, BUSY_HOURS[0], note);

  if (!backAt) return "the pass ended before the deploy";
  if (world.metrics.WarmTokenRejected) return "a token that had worked was taken for a wrong one";
  const cold = await projectsWithColdWarms(world);
  return cold.length ? `${cold.join()} lost warms to ${seconds} s of ${status}s` : undefined;
}

/**
 * Some tenants hang until the timeout, for far longer in all than the budget. The promise: every other tenant gets all its
 * warms, and one that hangs gets no more than the two that it may have in flight.
 */
export async function simulateHangs(world: World, application: TestApplication, random: Random, note: Note) {
  await startFleet(world, application, random.pick([5, 10]));
  const hanging = chooseFailing(random, [0.1, 0.3, 0.5]);
  note(`hanging: ${hanging.join()}`);

  application.misbehave = (project) => computed(world, hanging.includes(project) ? MINUTE + 1 : 0);
  await runPass(world, 0, BUSY_HOURS[0], note);

  const pressed = hanging.find((id) => application.requests.filter(({ project }) => project === id).length > 2);
  if (pressed) return `${pressed} got a further warm after its timeout`;
  const cold = (await projectsWithColdWarms(world)).filter((id) => !hanging.includes(id));
  return cold.length ? `${cold.join()} are healthy, but lost warms to tenants that hang` : undefined;
}
