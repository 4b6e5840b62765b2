// One tick and one pass under `serve`, through a kill and an outage of each store. The test hurries it; the benchmark does not.
import { deepStrictEqual, equal, ok } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { listen } from "../../packages/hosts/local/front.ts";
import { SCAN_SECRET, startAgent } from "../support/agent.ts";
import { range } from "../support/random.ts";
import { createServed } from "../support/served.ts";
import type { World } from "../support/world.ts";

const [PROJECTS, CAP, WARMS] = [50, 30, 400];
const ANSWER = { items: [], cost_usd: 0.25 };

export async function goThroughTroubles(
  world: World,
  { outageSeconds, isHurried }: { outageSeconds: number; isHurried: boolean },
) {
  const agent = await startAgent();
  const isLate = ({ project_id }) => Number(project_id) % 2 === 0;
  agent.answer = (scan) => (isLate(scan) ? new Response(null, { status: 202 }) : sleep(200, Response.json(ANSWER)));
  const warmed: string[] = [];
  let [inFlight, mostInFlight] = [0, 0];
  const application = await listen(async (request) => {
    mostInFlight = Math.max(mostInFlight, ++inFlight);
    warmed.push(request.url + (await request.text()));
    await sleep(100);
    inFlight--;
    return Response.json({ is_cached: false });
  });
  await using stage = await createServed(world, {
    SCAN_URL: agent.url,
    SCAN_SECRET,
    WARM_URL: `${application.url}/{project_id}`,
    WARM_TOKEN: "secret",
    WARM_CONCURRENCY: "2",
    CHECK_CONCURRENCY: "2",
  });
  const ids = range(PROJECTS).map((n) => String(n + 1));
  await world.addEvents(...ids.filter((_, n) => n % 5).map((id) => world.activity(id, 120, 4)));
  await world.addLog(...range(WARMS).map((n) => world.runs(1 + (n % 20), { kind: "WebQ", n }, 2, { ms: 900 })));
  world.fault = ({ body }) => (body.includes("active_days") ? sleep(150) : undefined);
  await stage.run("migrate");
  await stage.unschedule();
  await stage.rows(`insert into projects (id, ai_approved) select n, true from generate_series(1, ${PROJECTS}) n`);
  await stage.run(
    `settings set enabled=true eligibility_tier=4 max_children_per_tick=${CAP} max_runtime_s=1800 WEB_ANALYTICS_WARMING_ENABLED=true`,
  );
  const count = async (rest: string) => Number((await stage.rows(`select count(*) from ${rest}`))[0].count);
  async function until(isDone: () => unknown) {
    while (!(await isDone())) {
      if (isHurried) await stage.hurry();
      await sleep(50);
    }
  }
  const isHealthy = async () => (await fetch(`${stage.env.FORERUNNER_URL}/health`)).ok;

  await stage.run("warm");
  await stage.run("tick");
  const first = await stage.start();
  await until(() => warmed.length > 20 && agent.requests.some(({ body }) => isLate(body)));
  await first.stop("SIGKILL");
  ok((await count("requests where state = 'checking'")) > 0 && warmed.length < WARMS, "it was killed in mid-work");
  const beforeKill = warmed.length;

  if (isHurried) await stage.skip(7);
  const second = await stage.start();
  await until(() => warmed.length > beforeKill + 20);
  const away = stage.wires.postgres.cutFor(outageSeconds);
  equal(await isHealthy(), false);
  await away;
  await until(isHealthy);
  await stage.wires.clickhouse.cutFor(outageSeconds);
  const noRedis = stage.wires.redis.cutFor(outageSeconds);
  equal((await stage.api("/warming/selection")).status, 503);
  await noRedis;
  equal((await stage.api("/warming/selection")).status, 200);

  // A sender that has lost Postgres may leave its pass to the standby. Otherwise this only shows that a stop is clean.
  equal(await second.stop(), 0);
  if (isHurried) await stage.skip(7);
  const third = await stage.start();
  const posted = new Set();
  await until(async () => {
    // Each with the address and the token of its first call, which for some was before the kill.
    for (const { body } of agent.requests.filter(({ body }) => isLate(body) && !posted.has(body.scan_id))) {
      const headers = { authorization: `Bearer ${body.result_token}`, "content-type": "application/json" };
      if (posted.has(body.scan_id)) continue;
      equal((await fetch(body.result_url, { method: "POST", headers, body: JSON.stringify(ANSWER) })).status, 200);
      posted.add(body.scan_id);
    }
    const isTickDone = !(await count("requests where state in ('checking', 'queued', 'scanning')"));
    return isTickDone && !(await count("warms where outcome is null")) && !(await count("runs where not published"));
  });

  const { last_tick, last_pass, queues } = await stage.json("status");
  const [{ usd }] = await stage.rows("select sum(cost_usd)::float8 as usd from scan_costs");
  const events = [first, second, third].flatMap(({ lines }) => lines.flatMap(({ detail }) => detail ?? []));
  const completed = new Set(events.filter(({ status }) => status === "completed").map(({ run_id }) => run_id));
  deepStrictEqual(
    {
      forwarded: last_tick.forwarded,
      check_failed: last_tick.check_failed,
      scans: new Set(agent.requests.map(({ body }) => body.scan_id)).size,
      completed: completed.size,
      usd,
      warmed: [last_pass.warmed, new Set(warmed).size],
      dead_letters: Object.values(queues).map(({ dead_letters }) => dead_letters),
    },
    {
      forwarded: CAP,
      check_failed: 0,
      scans: CAP,
      completed: CAP,
      usd: CAP * ANSWER.cost_usd,
      warmed: [WARMS, WARMS],
      dead_letters: [0, 0, 0],
    },
  );
  ok(mostInFlight <= 4);
  await Promise.all([agent.close(), application.close()]);
  return { repeatedWarms: warmed.length - WARMS, repeatedCalls: agent.requests.length - CAP };
}
