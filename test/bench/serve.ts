// `forerunner serve`, as a process of its own on real PostgreSQL and Redis, in real time.
import { equal } from "node:assert";
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { listen } from "../../packages/hosts/local/front.ts";
import { startJobQueue } from "../../packages/hosts/serve/job-queue.ts";
import { DEFAULT_CONCURRENCY } from "../../packages/runtime/topology.ts";
import { goThroughTroubles } from "../serve/troubles.ts";
import { SCAN_SECRET, startAgent } from "../support/agent.ts";
import { HOURLY } from "../support/application.ts";
import { range } from "../support/random.ts";
import { createServed, type Served } from "../support/served.ts";
import type { World } from "../support/world.ts";
import { row, timed } from "./measure.ts";
import { tick } from "./tick.ts";

const [WARMS, ANSWER_MS] = [20_000, 200];
const ROUNDS = 100;

const megabytesOf = (pid: number) =>
  Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024;

async function untilNone(stage: Served, rows: string) {
  while ((await stage.rows(`select from ${rows} limit 1`)).length) await sleep(100);
}

export async function serve(world: World) {
  const [{ ours: localTickMs }] = await tick(world);
  await world.reset();

  let answerMs = ANSWER_MS;
  const application = await listen(async (request) => {
    await Promise.all([request.text(), sleep(answerMs)]);
    return Response.json({ is_cached: false });
  });
  const agent = await startAgent();
  const env = { WARM_URL: `${application.url}/{project_id}`, WARM_TOKEN: "unused", SCAN_URL: agent.url, SCAN_SECRET };
  await using stage = await createServed(world, env);
  await stage.run("migrate");
  await stage.unschedule();
  const { ms: startMs, result: process } = await timed(stage.start);
  await sleep(60_000);
  const idle = megabytesOf(process.pid);

  const boss = await startJobQueue(stage.env, {});
  /** As the schedule would. */
  async function fire(...names: string[]) {
    for (const name of names) await boss.send(name);
    await untilNone(
      stage,
      `forerunner_queue.job where name in ('planner', 'selector', 'warmPlanner') and state <= 'active'`,
    );
  }
  const set = (settings: object) =>
    stage.run(
      `settings set ${Object.entries(settings)
        .map((pair) => pair.join("="))
        .join(" ")}`,
    );

  // The same fleet and the same 200 ms for each read as in the benchmark `tick`. Here its scans run at the same time.
  const ids = range(625).map((n) => `p${String(n).padStart(3, "0")}`);
  await stage.rows(`insert into projects (id, ai_approved) select unnest('{${ids}}'::text[]), true`);
  await world.addEvents(...ids.filter((_, n) => n % 5).map((id) => world.activity(id, 120, 4)));
  world.fault = ({ service }) => (service === "clickhouse" ? sleep(200) : undefined);
  await set({ enabled: true, eligibility_tier: 4, max_children_per_tick: 480 });
  const { ms: tickMs } = await timed(() =>
    fire("planner").then(() => untilNone(stage, "requests where state = 'checking'")),
  );
  const { last_tick } = await stage.json("status");
  equal(last_tick.forwarded + last_tick.skipped, 600);
  world.fault = undefined;

  const query = (n: number) => ({ kind: "WebQ", n, filter: "x".repeat(850) });
  await world.addLog(
    range(WARMS).flatMap((n) => world.runs(1 + (n % 2000), query(n), 2, { at: world.ago(7_200_000) })),
  );
  await set({ ...HOURLY, WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 1_000_000 });
  await stage.run("warm");
  const { ms: passMs } = await timed(() => untilNone(stage, "warms where outcome is null"));
  equal((await stage.json("status")).last_pass.warmed, WARMS);

  answerMs = 5;
  await world.clickhouse("TRUNCATE TABLE query_log");
  await stage.rows("truncate demand_slices, demand_days, demand_texts");
  await world.addLog(range(200).flatMap((n) => world.runs(1 + (n % 20), query(n), 2, { at: world.ago(7_200_000) })));
  await set({ max_children_per_tick: 10, WEB_ANALYTICS_WARMING_MAX_SHAPES: 200 });
  async function afterRounds(count: number) {
    for (const _ of range(count)) {
      // Each is a new half hour and a new hour, as far as the planners can tell.
      await stage.rows(
        "delete from requests; delete from ticks; delete from warm_passes; delete from warm_variants; update projects set last_requested_at = null",
      );
      await fire("planner", "selector", "warmPlanner");
      await untilNone(
        stage,
        "requests where state in ('checking', 'queued', 'scanning') union all select from warms where outcome is null",
      );
    }
    // Memory is taken while it is busy, since an idle V8 gives its heap back at no fixed time. Idle connections close in 30 s.
    const megabytes = megabytesOf(process.pid);
    await sleep(30_000);
    return { megabytes, files: readdirSync(`/proc/${process.pid}/fd`).length };
  }
  const [before, after] = [await afterRounds(10), await afterRounds(ROUNDS)];
  await Promise.all([boss.stop(), agent.close(), application.close()]);

  const rounds = `after ${ROUNDS} more ticks and passes; the baseline is before them`;
  return [
    row("serve: start", "ms", startMs, 3000, 1, "from a checkout"),
    row("serve: idle", "MB", idle, 200, 1, "a minute after its start"),
    row("serve: tick", "ms", tickMs, localTickMs, 1, "600 checks; the baseline is the local stack"),
    row(
      "serve: pass",
      "s",
      passMs / 1000,
      (WARMS * ANSWER_MS) / (2 * DEFAULT_CONCURRENCY) / 1000,
      0.9,
      "as the benchmark `pass`",
    ),
    row("serve: memory", "MB", after.megabytes, before.megabytes, 0.95, rounds),
    row("serve: files and sockets", "open", after.files, before.files, 0.9, rounds),
  ];
}

/** It fails if anything is lost. Nothing is hurried, so it waits out a deploy's delays. */
export async function serveTroubles(world: World) {
  const { ms, result } = await timed(() => goThroughTroubles(world, { outageSeconds: 30, isHurried: false }));
  const note = `nothing was lost; ${result.repeatedWarms} warms and ${result.repeatedCalls} calls of the agent were repeated`;
  return [row("serve: a kill and three outages", "s", ms / 1000, null, undefined, note)];
}
