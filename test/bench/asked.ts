// How quickly `serve` answers a request for warms and sends the first, in the middle of a large fleet's hourly pass.
// BENCHMARK_PROJECTS makes the fleet smaller, for a quick trial.
// A forced request for another project comes every second or two. `serve`, PostgreSQL and the application share the machine.
// A sender that is at work looks for new requests every 3 seconds, which is most of the wait for the first warm.
import { equal, ok } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { listen } from "../../packages/hosts/local/front.ts";
import { startJobQueue } from "../../packages/hosts/serve/job-queue.ts";
import { connectPostgres } from "../../packages/runtime/postgres.ts";
import { floorTo, HOUR, MINUTE, plus, SECOND } from "../../packages/runtime/time.ts";
import { changeSettings } from "../../packages/settings/store.ts";
import { readPasses } from "../../packages/warming/payoff/totals.ts";
import { HOURLY } from "../support/application.ts";
import { seeded } from "../support/random.ts";
import { createServed, type Served } from "../support/served.ts";
import type { World } from "../support/world.ts";
import { row, timed } from "./measure.ts";
import { storeFleet } from "./stored-fleet.ts";

const PROJECTS = Number(process.env.BENCHMARK_PROJECTS ?? 24_000);
const SHAPES = Math.round((PROJECTS * 400_000) / 24_000);
/** The default 20 slots then send up to 1,000 warms a second, which keeps the process that also answers the API busy. */
const ANSWER_MS = 20;
/** Requests come at random gaps of up to this long, so that they meet the sender in every state. */
const LONGEST_GAP = 3 * SECOND;

const percentile95 = (values: number[]) => values.toSorted((a, b) => a - b)[Math.ceil(0.95 * values.length) - 1];

async function until(stage: Served, rows: string) {
  while (!(await stage.rows(`select from ${rows} limit 1`)).length) await sleep(200);
}

/** Every shape is due in each hour. The stage's clock is set to 5 past, so that its pass has the usual time. */
async function fillStage(world: World, stage: Served) {
  // Straight to Postgres, since the wire would pass each statement through this busy process.
  stage.env.DATABASE_URL = new URL(new URL(stage.env.DATABASE_URL).pathname, process.env.TEST_POSTGRES_URL).href;
  await stage.run("migrate");
  await stage.unschedule();
  const [db, time] = [connectPostgres(stage.env, { extraSeconds: 600 }), floorTo(new Date(), HOUR)];
  await storeFleet({ ...world, db, time, host: { ...world.host, env: stage.env } }, PROJECTS, false);
  await changeSettings(db, {
    ...HOURLY,
    WEB_ANALYTICS_WARMING_DAYS: 56,
    WEB_ANALYTICS_WARMING_MAX_SHAPES: SHAPES,
    WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 10_000_000,
  });
  const offsetMs = Number(plus(time, 5 * MINUTE)) - Date.now();
  stage.env.FORERUNNER_CLOCK_OFFSET_MS = String(offsetMs);
  return { db, now: () => plus(new Date(), offsetMs) };
}

/** As the schedule would. */
async function runScheduled(stage: Served, name: string) {
  const boss = await startJobQueue(stage.env, {});
  await boss.send(name).finally(() => boss.stop());
  await until(stage, `forerunner_queue.job where name = '${name}' and state > 'active'`);
}

export async function asked(world: World) {
  ok(process.env.TEST_POSTGRES_URL, "This benchmark needs a PostgreSQL server: run it with `npm run bench`.");
  /** When each warm arrived, for the projects that have asked. */
  const arrivals = new Map<string, Date[]>();
  const application = await listen(async (request) => {
    arrivals.get(new URL(request.url).pathname.slice(1))?.push(now());
    await Promise.all([request.text(), sleep(ANSWER_MS)]);
    return Response.json({ is_cached: false });
  });
  await using stage = await createServed(world, { WARM_URL: `${application.url}/{project_id}`, WARM_TOKEN: "unused" });
  const { db, now } = await fillStage(world, stage);
  await stage.start();
  for (const name of ["selector", "warmPlanner"]) await runScheduled(stage, name);
  const [hourly] = await stage.rows("select id from warm_passes where hour is not null");
  const isRunning = async () =>
    (await stage.rows(`select from warm_passes where id = '${hourly.id}' and ends_at > '${now().toISOString()}'`))
      .length;

  // Each is forced, or it would have nothing to send once the hourly pass has reached its project.
  const [random, requests] = [seeded("asked"), []];
  while ((await isRunning()) && arrivals.size < PROJECTS) {
    const project = String(1 + random.int(PROJECTS));
    if (arrivals.has(project)) continue;
    arrivals.set(project, []);
    const at = now();
    const { ms, result } = await timed(async () => {
      const answer = await stage.api(`/projects/${project}/warm`, { method: "POST", body: '{"force": true}' });
      equal(answer.status, 202);
      return answer.json();
    });
    requests.push({ id: result.id, project, at, ms });
    await sleep(random.int(LONGEST_GAP));
  }
  ok(requests.length, "the hourly pass ended before the first request");

  const waits = await Array.fromAsync(requests, async ({ id, project, at }) => {
    while ((await (await stage.api(`/warms/${id}`)).json()).pending !== 0) await sleep(200);
    // The hourly pass warms this project too, so an earlier arrival is not the request's.
    const [{ first }] = await stage.rows(`select min(sent_at) as first from warms where request_id = '${id}'`);
    ok(first, `the request of project ${project} got no warm`);
    return Number(arrivals.get(project).find((arrival) => arrival >= first)) - Number(at);
  });
  while (await isRunning()) await sleep(200);
  const [pass] = await readPasses(db, now(), { id: hourly.id, limit: 1 });
  equal(pass.warmed, pass.shapes, "the hourly pass did not send all its warms");
  await application.close();

  const answers = requests.map(({ ms }) => ms);
  const note = (values: number[]) =>
    `95th percentile of ${values.length} forced requests; the slowest took ${Math.round(Math.max(...values))} ms`;
  return [
    row("asked: the API's answer", "ms", percentile95(answers), 200, 1, note(answers)),
    row("asked: the first warm", "ms", percentile95(waits), 5 * SECOND, 1, note(waits)),
    row("asked: the hourly pass", "warms", pass.warmed, pass.shapes, 1, `sent, of those due among ${SHAPES} shapes`),
  ];
}
