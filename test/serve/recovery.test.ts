// What would leave `serve` stuck. These need no ClickHouse, so a server that fails every read stands in for it.
import { afterAll, afterEach, expect, onTestFinished, test, vi } from "vitest";
import { listen } from "../../packages/hosts/local/front.ts";
import { migrateJobQueue, startJobQueue } from "../../packages/hosts/serve/job-queue.ts";
import { migrate } from "../../packages/runtime/migrate.ts";
import { connectPostgres } from "../../packages/runtime/postgres.ts";
import { closeConnections } from "../../packages/runtime/stores/connections.ts";
import { changeSettings } from "../../packages/settings/store.ts";
import { createServed } from "../support/served.ts";
import { isStatement } from "../support/wire.ts";

const SOON = { timeout: 20_000, interval: 100 };
const clickhouse = await listen(
  () => new Response("Code: 159. DB::Exception: injected. (TIMEOUT_EXCEEDED)", { status: 500 }),
);
afterAll(clickhouse.close);
afterEach(closeConnections);

async function migrated(env = {}) {
  const stage = await createServed({ host: { env: { CLICKHOUSE_URL: clickhouse.url } } }, env);
  await migrate(connectPostgres(stage.env));
  await migrateJobQueue(stage.env);
  await stage.unschedule();
  return stage;
}

/** Queues a run, as its schedule would. */
async function fire(stage, name: string) {
  const boss = await startJobQueue(stage.env, {});
  await boss.send(name);
  await boss.stop();
}

const statesOf = async (stage, name: string) =>
  (await stage.rows(`select state from forerunner_queue.job where name = '${name}'`)).map(({ state }) => state);

test("/health fails while the API's connections are silent, and both recover", async () => {
  await using stage = await migrated({ FORERUNNER_DATABASE_SECONDS: "0.5" });
  await stage.start();
  const status = async (path: string) => (await stage.api(path, { signal: AbortSignal.timeout(5000) })).status;
  await expect.poll(() => status("/health"), SOON).toBe(200);

  stage.wires.postgres.goesSilentAt = isStatement;
  // Enough to take each connection of the API's, and then a new one in its place.
  for (const _ of [1, 2]) {
    const statuses = await Promise.all(Array.from({ length: 10 }, () => status("/projects/1/suggestions")));
    expect(new Set(statuses)).toEqual(new Set([503]));
  }
  expect(await status("/health")).toBe(503);

  stage.wires.postgres.goesSilentAt = () => false;
  await expect.poll(() => status("/health"), SOON).toBe(200);
  await expect.poll(() => status("/projects/1/suggestions"), SOON).toBe(404);
  await fire(stage, "planner");
  await expect.poll(() => statesOf(stage, "planner"), SOON).toEqual(["completed"]);
});

test("/health fails while all of the API's connections wait, though Postgres answers on others", async () => {
  await using stage = await migrated();
  await stage.start();
  await expect.poll(async () => (await stage.api("/health")).status, SOON).toBe(200);
  await stage.rows("begin; lock table settings");
  for (const _ of Array(8)) stage.api("/projects/1/suggestions").catch(() => {});
  await expect
    .poll(
      () =>
        stage.rows(
          "select from pg_locks where not granted and database = (select oid from pg_database where datname = current_database())",
        ),
      SOON,
    )
    .toHaveLength(8);
  expect((await stage.api("/health")).status).toBe(503);
});

test("schedules and waiting jobs go on after Postgres's clock is set back a day", async () => {
  await using stage = await migrated();
  await fire(stage, "selector");
  // What pg-boss noted before the change is now a day ahead.
  const ahead = (...columns: string[]) => columns.map((column) => `${column} = now() + interval '1 day'`);
  await stage.rows(`
    update forerunner_queue.version set ${ahead("cron_on")};
    update forerunner_queue.schedule set cron = '* * * * *', ${ahead("sent_on", "created_on")} where name = 'planner';
    update forerunner_queue.queue set ${ahead("monitor_claim_on", "maintain_on")};
    update forerunner_queue.job set ${ahead("created_on", "start_after")}`);
  await stage.start();
  await expect.poll(() => statesOf(stage, "selector"), SOON).toEqual(["completed"]);
  // pg-boss's first look at the schedules may come before their times are moved back, and its next is 30 seconds later.
  await expect.poll(() => statesOf(stage, "planner"), { ...SOON, timeout: 45_000 }).toContain("completed");
});

test("the schedules are still looked at after this machine's clock is set back a day", async () => {
  await using stage = await migrated();
  const boss = await startJobQueue(stage.env, { schedule: true, cronMonitorIntervalSeconds: 1 });
  const lastLook = async () => Number((await stage.rows("select cron_on from forerunner_queue.version"))[0].cron_on);
  await expect.poll(lastLook, SOON).toBeGreaterThan(0);
  vi.setSystemTime(Date.now() - 86_400_000);
  onTestFinished(() => void vi.useRealTimers());
  // Twice, since a look may have been under way at the change.
  for (const _ of [1, 2]) await expect.poll(lastLook, SOON).toBeGreaterThan(await lastLook());
  await boss.stop();
});

test.each(["selector", "warmPlanner"])("a run of the %s whose process was killed is tried again", async (name) => {
  await using stage = await migrated();
  await fire(stage, name);
  const killed = await startJobQueue(stage.env, {});
  await killed.fetch(name);
  await stage.skip(16);
  await killed.supervise(name);
  await killed.stop();
  await stage.hurry();
  await stage.start();
  await expect.poll(() => statesOf(stage, name), SOON).toEqual(["completed"]);
  expect(await (await stage.api("/metrics")).text()).toMatch(/_finished_total 1$/m);
});

test("a warm planner that could not reach Postgres is tried again", async () => {
  await using stage = await migrated({ FORERUNNER_DATABASE_SECONDS: "0.5" });
  await stage.start();
  stage.wires.postgres.goesSilentAt = (sent) => sent.includes("from settings");
  await fire(stage, "warmPlanner");
  await expect.poll(() => statesOf(stage, "warmPlanner"), SOON).toEqual(["retry"]);
  stage.wires.postgres.goesSilentAt = () => false;
  await stage.hurry();
  await expect.poll(() => statesOf(stage, "warmPlanner"), SOON).toEqual(["completed"]);
});

test("a read of the log that passed ClickHouse's limit is not tried again, and does not count as finished", async () => {
  await using stage = await migrated();
  await changeSettings(connectPostgres(stage.env), { WEB_ANALYTICS_WARMING_ENABLED: true });
  await fire(stage, "selector");
  await stage.start();
  await expect.poll(() => statesOf(stage, "selector"), SOON).toEqual(["completed"]);
  const metrics = await (await stage.api("/metrics")).text();
  expect(metrics).toContain("forerunner_selector_finished_total 0");
  expect(metrics).toContain('forerunner_invocation_errors_total{function="selector"} 1');
});

test("serve exits 1 once it cannot write to standard output", async () => {
  await using stage = await migrated();
  await changeSettings(connectPostgres(stage.env), { enabled: true });
  const { stdout, exited } = await stage.start();
  stdout.destroy();
  await fire(stage, "planner");
  expect((await exited)[0]).toBe(1);
});

test("the queues read times right from a Postgres whose DateStyle is not ISO", async () => {
  await using stage = await migrated();
  await stage.rows(`alter database ${new URL(stage.env.DATABASE_URL).pathname.slice(1)} set datestyle = 'German, DMY'`);
  await stage.rows("update forerunner_queue.schedule set created_on = '2026-03-16T12:00:00Z'");
  const boss = await startJobQueue(stage.env, {});
  const [{ createdOn }] = await boss.getSchedules().finally(() => boss.stop());
  expect(createdOn).toEqual(new Date("2026-03-16T12:00:00Z"));
});

/** As an upgrade of pg-boss leaves it. */
const leaveForLater = (stage, command: string) =>
  stage.rows(`update forerunner_queue.version set bam_on = null;
    insert into forerunner_queue.bam (name, version, table_name, command) values ('later', 1, 'job', '${command}')`);

test("migrate returns only once pg-boss's background migrations are done", async () => {
  await using stage = await migrated();
  for (const _ of [1, 2]) await leaveForLater(stage, "select pg_sleep(0.7)");
  await migrateJobQueue(stage.env);
  expect(await stage.rows("select distinct status from forerunner_queue.bam")).toEqual([{ status: "completed" }]);
});

test("migrate fails if a background migration does", async () => {
  await using stage = await migrated();
  await leaveForLater(stage, "select 1 / 0");
  await expect(migrateJobQueue(stage.env)).rejects.toThrow("Postgres: division by zero");
});
