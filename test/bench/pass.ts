// The sender, in real time.
import { deepStrictEqual, ok } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { listen } from "../../packages/hosts/local/front.ts";
import { MINUTE, SECOND } from "../../packages/runtime/time.ts";
import { DEFAULT_CONCURRENCY } from "../../packages/runtime/topology.ts";
import { readPasses } from "../../packages/warming/payoff/totals.ts";
import { HOURLY } from "../support/application.ts";
import { range } from "../support/random.ts";
import type { World } from "../support/world.ts";
import { peakMemory, row, timed } from "./measure.ts";

const WARMS = 20_000;
const ANSWER_MS = 200;
const IN_FLIGHT = 2 * DEFAULT_CONCURRENCY;

export const asEvent = (body: string) => ({
  Records: [{ body, messageId: "m", attributes: { ApproximateReceiveCount: "1" } }],
});

/** Plans a pass of `perProject` warms for each project, and gives the message that starts it. */
async function planFor(world: World, url: string, projects: number, perProject: number) {
  world.configure({ WARM_URL: `${url}/{project_id}`, WARM_TOKEN: "unused" });
  await world.set({ ...HOURLY, WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 1_000_000 });
  const query = (n: number) => ({ kind: "WebQ", n, filter: "x".repeat(850) });
  await world.addLog(range(projects * perProject).flatMap((n) => world.runs(1 + (n % projects), query(n), 2)));
  await world.fire("warmPlanner");
  const [{ body }] = (await world.stack.queues.held("warm")).filter(({ delayUntil }) => !delayUntil);
  return body;
}

export async function pass(world: World) {
  let requests = 0;
  const application = await listen(async (request) => {
    await Promise.all([request.text(), sleep(ANSWER_MS)]);
    requests++;
    return Response.json({ is_cached: false });
  });
  let statements = 0;
  world.fault = ({ service, body }) => {
    if (service === "postgres") statements += JSON.parse(body).queries?.length ?? 1;
  };
  const first = await planFor(world, application.url, 2000, WARMS / 2000);
  const { ms, result: megabytes } = await timed(() => peakMemory(world, "warmer", asEvent(first)));
  // The standbys that the planner and the sender posted. Each finds the pass over.
  const standbys = world.delayed.splice(0);
  world.advance(ms + 5 * MINUTE);
  for (const { body } of standbys) await world.invoke("warmer", asEvent(body));

  const [{ warmed }] = await readPasses(world.db, world.time, { limit: 1 });
  deepStrictEqual([warmed, requests, world.delayed], [WARMS, WARMS, []]);
  await application.close();
  const note = `${WARMS} warms of ${ANSWER_MS} ms, ${IN_FLIGHT} in flight, in ${Math.round(megabytes)} MB; the baseline is the ideal time`;
  return [
    row("pass", "s", ms / SECOND, (WARMS * ANSWER_MS) / IN_FLIGHT / SECOND, 0.9, note),
    row("pass: invocations", "invocations", 2 + standbys.length, 5, 1, "the planner, the sender and its standbys"),
    row("pass: Postgres", "statements for 100 warms", (100 * statements) / WARMS, 5, 1, "planning included"),
  ];
}

/** As many answers of 50 MB as can be in flight, three times over. */
export async function answers(world: World) {
  // The flag comes last, so that each answer must be read to its end.
  const results = range(500_000).map((n) => String(n).padEnd(97, "x"));
  const body = Buffer.from(JSON.stringify({ results, is_cached: false }));
  const application = await listen(() => new Response(body));
  const first = await planFor(world, application.url, 3 * IN_FLIGHT, 1);
  const megabytes = await peakMemory(world, "warmer", asEvent(first));
  ok((await readPasses(world.db, world.time, { limit: 1 }))[0].warmed === 3 * IN_FLIGHT);
  await application.close();
  return [row("pass: large answers", "MB", megabytes, 512, 1, `${IN_FLIGHT} answers of 50 MB at once`)];
}
