// Requested warms under `serve`. They need no ClickHouse, so a server that fails every read stands in for it.
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, afterEach, expect, onTestFinished, test } from "vitest";
import { listen } from "../../packages/hosts/local/front.ts";
import { migrateJobQueue } from "../../packages/hosts/serve/job-queue.ts";
import { migrate } from "../../packages/runtime/migrate.ts";
import { connectPostgres } from "../../packages/runtime/postgres.ts";
import { closeConnections } from "../../packages/runtime/stores/connections.ts";
import { floorTo, HOUR, MINUTE, SECOND } from "../../packages/runtime/time.ts";
import { changeSettings } from "../../packages/settings/store.ts";
import { range } from "../support/random.ts";
import { createServed, freePort } from "../support/served.ts";
import { storeQueries } from "../support/stored-demand.ts";

const SOON = { timeout: 30_000, interval: 100 };
const [QUERIES, WARM_MS] = [3, 250];
const clickhouse = await listen(() => new Response("injected", { status: 500 }));
afterAll(clickhouse.close);
afterEach(closeConnections);

/** The projects `flood` and `other` each have three queries. `compute` is the application's work on one warm. */
async function prepare(budgetSeconds: number, compute: (project: string) => Promise<unknown>) {
  const warms: { project: string; n: number; isForced: boolean; at: number }[] = [];
  const application = await listen(async (request) => {
    const [project, { query, refresh }] = [new URL(request.url).pathname.slice(1), await request.json()];
    warms.push({ project, n: query.n, isForced: refresh === "force_blocking", at: Date.now() });
    await compute(project);
    return Response.json({ is_cached: false });
  });
  onTestFinished(application.close);

  // Each clock hour has its own budget, so the stage's clock starts early in one.
  const time = new Date(Number(floorTo(new Date(), HOUR)) + 10 * MINUTE);
  const stage = await createServed(
    { host: { env: { CLICKHOUSE_URL: clickhouse.url } } },
    {
      WARM_URL: `${application.url}/{project_id}`,
      WARM_TOKEN: "secret",
      FORERUNNER_CLOCK_OFFSET_MS: String(Number(time) - Date.now()),
    },
  );
  onTestFinished(stage[Symbol.asyncDispose]);
  const db = connectPostgres(stage.env);
  await migrate(db);
  await migrateJobQueue(stage.env);
  await stage.unschedule();
  await changeSettings(db, {
    WEB_ANALYTICS_WARMING_ENABLED: true,
    WEB_ANALYTICS_WARMING_BUDGET_SECONDS: budgetSeconds,
  });
  await storeQueries({ time, host: { env: stage.env } }, ["flood", "other"], QUERIES, { ms: WARM_MS });

  const headers = { authorization: `Bearer ${stage.env.FORERUNNER_TOKEN}` };
  return {
    stage,
    warmsOf: (project: string) => warms.filter((warm) => warm.project === project),
    async ask({ url }, project: string) {
      const at = Date.now();
      const answer = await fetch(`${url}/projects/${project}/warm`, {
        method: "POST",
        headers,
        body: '{"force":true}',
      });
      return { at, status: answer.status, id: (await answer.json()).id };
    },
    outcomesOf: async ({ url }, { id }) => (await fetch(`${url}/warms/${id}`, { headers })).json(),
  };
}

test("1,000 forced requests to two servers stay within their project's tenth, and a warm follows the last that was accepted", async () => {
  const budgetSeconds = 40;
  const { stage, warmsOf, ask, outcomesOf } = await prepare(budgetSeconds, () => sleep(WARM_MS));
  const servers = await Promise.all([stage.start(), stage.start(await freePort())]);
  const answers = [];
  for (const _ of range(50)) {
    const round = Promise.all(range(20).map((n) => ask(servers[n % 2], "flood")));
    // Long enough in all for the sender to use up the tenth.
    await sleep(150);
    answers.push(...(await round));
  }
  expect(new Set(answers.map(({ status }) => status))).toEqual(new Set([202, 429]));

  const last = answers.findLast(({ status }) => status === 202);
  await expect.poll(() => outcomesOf(servers[0], last), SOON).toMatchObject({ pending: 0 });
  expect(warmsOf("flood").at(-1).at).toBeGreaterThanOrEqual(last.at);
  expect(warmsOf("flood").filter(({ isForced }) => !isForced)).toEqual([]);
  // An accepted request's first warm is sent even if the tenth has been filled since.
  expect((warmsOf("flood").length - 1) * WARM_MS).toBeLessThanOrEqual((budgetSeconds * SECOND) / 10);

  const other = await ask(servers[1], "other");
  await expect.poll(() => outcomesOf(servers[0], other), SOON).toMatchObject({ warmed: QUERIES });
});

test("requests whose warms hang merge, hold up no other project, and are sent by a second serve after a SIGKILL", async () => {
  const recovered = Promise.withResolvers<void>();
  const { stage, warmsOf, ask, outcomesOf } = await prepare(3600, async (project) => {
    if (project === "flood") await recovered.promise;
  });
  const first = await stage.start();
  const answers = [await ask(first, "flood")];
  await expect.poll(() => warmsOf("flood"), SOON).toHaveLength(2);
  answers.push(...(await Promise.all(range(100).map(() => ask(first, "flood")))));
  expect(new Set(answers.map(({ id }) => id))).toEqual(new Set([answers[0].id]));

  await ask(first, "other");
  await expect.poll(() => warmsOf("other"), SOON).toHaveLength(QUERIES);
  expect(warmsOf("flood")).toHaveLength(2);

  const last = await ask(first, "flood");
  await first.stop("SIGKILL");
  recovered.resolve();
  // Until the standby message is due.
  await stage.skip(5);
  const second = await stage.start();
  await expect.poll(() => outcomesOf(second, last), SOON).toMatchObject({ warmed: QUERIES, pending: 0 });
  const resent = warmsOf("flood").slice(2);
  expect(resent.map(({ n, isForced }) => isForced && n).sort()).toEqual(range(QUERIES));
});
