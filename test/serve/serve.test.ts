import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import pg from "pg";
import { afterAll, expect, test } from "vitest";
import { startApplication } from "../support/application.ts";
import { codeBlocks } from "../support/docs.ts";
import { BIN, NODE_COMPILE_CACHE, outcome, until } from "../support/processes.ts";
import { scratchDir } from "../support/scratch.ts";
import { createServed, freePort } from "../support/served.ts";
import { useWorld } from "../support/use-world.ts";
import { goThroughTroubles } from "./troubles.ts";

const world = await useWorld();
const application = await startApplication(world);
afterAll(application.close);

test("the page takes an empty PostgreSQL and Redis to a first scan and a first warm", async () => {
  const PAGE = "docs/serve.md";
  world.time = new Date();
  await world.addEvents(world.activity("1", 300, 10, "error"));
  await world.addLog(world.runs(1, { kind: "WebQ" }, 2, { ms: 900 }));
  const admin = new pg.Pool({ connectionString: process.env.TEST_POSTGRES_URL });
  for (const statement of codeBlocks(PAGE, "sql")[0].trim().split("\n")) await admin.query(statement);
  await admin.end();

  const [cwd, port] = [scratchDir(), await freePort()];
  const { CLICKHOUSE_URL, QUERY_LOG_TABLE } = world.host.env;
  const variables = codeBlocks(PAGE, "env")[0]
    .replace("8080", port)
    .replace("5432", new URL(process.env.TEST_POSTGRES_URL).port)
    .replace(/redis:\S+/, process.env.TEST_REDIS_URL)
    .replace(/(?<=CLICKHOUSE_URL=).+/, CLICKHOUSE_URL)
    .replace(/(?<=WARM_URL=).+/, application.env.WARM_URL);
  writeFileSync(join(cwd, "forerunner.env"), `${variables}QUERY_LOG_TABLE=${QUERY_LOG_TABLE}\n`);
  writeFileSync(join(cwd, "forerunner"), `#!/bin/sh\nexec node ${BIN} "$@"\n`, { mode: 0o755 });
  const PATH = [cwd, dirname(process.execPath), process.env.PATH].join(delimiter);
  const script = `trap 'kill %1; wait %1' EXIT\n${codeBlocks(PAGE, "sh").join("").replace("8080", port)}`;
  const { status, stdout } = await outcome(
    spawn("bash", ["-e", "-c", script], { cwd, env: { PATH, NODE_COMPILE_CACHE } }),
  );
  expect([status, stdout]).toEqual([0, expect.stringMatching(/"detail-type".*"status":"fresh".*1 warmed/s)]);
});

test("a kill in mid-tick and mid-pass, and an outage of each store, lose nothing and pass no limit", async () => {
  await expect(goThroughTroubles(world, { outageSeconds: 1, isHurried: true })).resolves.toBeDefined();
});

test("two processes fire each schedule once, and one goes on when the other stops", async () => {
  await using stage = await createServed(world, application.env);
  await stage.run("migrate");
  await stage.run("settings set enabled=true eligibility_tier=4 WEB_ANALYTICS_WARMING_ENABLED=true");
  await stage.rows("insert into projects (id, ai_approved) values ('1', true)");
  await world.addEvents(world.activity("1", 120, 4));
  // As after three hours in which nothing ran. This minute of each hour was half an hour ago, so none is due by chance.
  await stage.rows(
    `update forerunner_queue.schedule set sent_on = null, created_on = now() - interval '1 day', cron = '${(new Date().getUTCMinutes() + 30) % 60} * * * *'`,
  );
  await stage.rows("update forerunner_queue.version set cron_on = now() - interval '3 hours'");
  const both = await Promise.all([stage.start(), stage.start(await freePort())]);
  const fired = () =>
    stage.rows(
      "select name, state from forerunner_queue.job where name in ('planner', 'selector', 'warmPlanner') order by name",
    );
  await until(async () => (await fired()).filter(({ state }) => state === "completed").length >= 3);
  const logged = (text: string) => both.flatMap(({ lines }) => lines).filter(({ message }) => message === text).length;
  expect([
    (await fired()).length,
    logged("tick planned"),
    logged("warm pass planned"),
    logged("selection made"),
  ]).toEqual([3, 1, 1, 1]);

  await until(async () => (await stage.rows("select from runs where published")).length);
  expect(await both[0].stop()).toBe(0);
  const { scan_id } = await stage.json("scan 1");
  await until(() => both[1].lines.some(({ detail }) => detail?.run_id === scan_id));
  expect((await fetch(`${both[1].url}/health`)).status).toBe(200);
  await stage.rows("update forerunner_queue.version set cron_on = now() - interval '4 minutes'");
  expect((await fetch(`${both[1].url}/health`)).status).toBe(503);
});

test("a check that fails five times is a dead letter, the metrics and commands show it, and replay brings it back", async () => {
  await using stage = await createServed(world);
  await stage.run("migrate");
  await stage.unschedule();
  await stage.run("settings set enabled=true eligibility_tier=4");
  await stage.rows("insert into projects (id, ai_approved) values ('1', true)");
  await stage.start();
  world.isClickHouseDown = true;
  await stage.run("tick");
  const metrics = async () => (await stage.api("/metrics")).text();
  await until(
    async () => (await stage.hurry()) && (await metrics()).includes('forerunner_dead_letters{queue="check"} 1'),
  );
  expect(await metrics()).toContain("forerunner_messages_failed_total 5");
  expect(await metrics()).toContain("forerunner_messages_failed_repeatedly_total 3");
  expect((await stage.api("/metrics", { headers: {} })).status).toBe(401);
  expect((await stage.json("status")).queues.check).toEqual({ waiting: 0, in_flight: 0, dead_letters: 1 });

  world.isClickHouseDown = false;
  expect(await stage.json("replay --wait")).toMatchObject({
    dead_letters: { check: 1 },
    projects: [{ id: "1", decision: "low_activity" }],
  });
});

test("each mistake in starting it gives one line and exit 2", async () => {
  await using stage = await createServed(world);
  async function refusal(changes = {}, args = "") {
    const { status, stderr } = await stage.run(`serve --port ${await freePort()}${args}`, changes);
    expect([status, stderr.trim().split("\n").length]).toEqual([2, 1]);
    return stderr;
  }
  expect(await refusal()).toContain("forerunner migrate");
  await stage.run("migrate", { FORERUNNER_QUEUE: "" });
  expect(await refusal()).toContain("with FORERUNNER_QUEUE=postgres");
  await stage.run("migrate");
  expect(await refusal({}, ` --port ${new URL(application.url).port}`)).toContain("is in use");
  for (const name of ["FORERUNNER_QUEUE", "FORERUNNER_TOKEN", "CLICKHOUSE_URL"])
    expect(await refusal({ [name]: "" })).toContain(name);
  expect(await refusal({ CHECK_QUEUE_URL: application.url })).toContain("CHECK_QUEUE_URL is set beside");
});

test("two who each pause a tenant at the same time do not undo each other", async () => {
  await using stage = await createServed(world);
  await stage.run("migrate");
  await stage.run("settings set team_blocklist=7,8");
  const edits = ["team_blocklist+=a", "team_blocklist+=b,c", "team_blocklist-=7 WEB_ANALYTICS_WARMING_BLOCKLIST+=7"];
  await Promise.all(edits.map((edit) => stage.run(`settings set ${edit}`)));
  const { team_blocklist, WEB_ANALYTICS_WARMING_BLOCKLIST } = await stage.json("settings get");
  expect([team_blocklist.sort(), WEB_ANALYTICS_WARMING_BLOCKLIST]).toEqual([["8", "a", "b", "c"], ["7"]]);
  expect((await stage.run("settings set enabled+=1")).stderr).toContain("not a list");
});
