import { appendFileSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { setInterval } from "node:timers/promises";
import * as z from "zod";
import { runSchedules } from "../../hosts/local/functions.ts";
import { resumeWork } from "../../hosts/local/resume.ts";
import { loadSampleFleet } from "../../hosts/local/sample/fleet.ts";
import { replaceFile } from "../../hosts/local/snapshots.ts";
import { type Stack, startStack } from "../../hosts/local/stack.ts";
import { InputError, messageOf } from "../../runtime/errors.ts";
import { connectRedis } from "../../runtime/redis.ts";
import { SECOND } from "../../runtime/time.ts";
import { checkChanges, fixSettings } from "../../settings/settings.ts";
import { changeSettings, readStoredValues } from "../../settings/store.ts";
import { connectDecider } from "../../suggestions/outcomes/outbox.ts";
import { manualTick, runTick } from "../../suggestions/planning/planner.ts";
import { connectAgent } from "../../suggestions/scanning/agent.ts";
import { connectApplication } from "../../warming/application/warm.ts";
import { parseAssignments } from "../assignments.ts";
import type { Cli } from "../cli.ts";
import { showAnswer } from "../data/answer.ts";
import { inheritedEnv } from "../data/environment.ts";
import { loadData } from "../data/load.ts";
import { clockOffset, dataCommand, openData } from "../data/options.ts";
import { DEFAULT_DIR, dotenv, runningStack } from "../local-folder.ts";
import { parseNumber } from "../numbers.ts";
import { describeRollups, mergeRollups } from "../rollups.ts";
import { commandHost } from "../stage.ts";

const CONNECTIONS =
  /^(DATABASE_URL|REDIS_URL|STORES_CA(_PEM)?|UPSTASH_REDIS_REST_(URL|TOKEN)|CACHE_PREFIX|FORERUNNER_TOKEN|SCAN_(URL|SECRET|ANSWER_SECONDS)|WARM_(URL|TOKEN|CONCURRENCY))$/;

const STORES = ["DATABASE_URL", "REDIS_URL", "UPSTASH_REDIS_REST_URL"];

/** Thrown only if a signal comes while the files load. After that, a signal is the normal way to end the command. */
const STOPPED_EARLY = new Error("Stopped before the files were loaded. The folder's tables are as they were.");

/** Runs `work` every so often until `signal` aborts. */
async function every(cli: Cli, seconds: number, signal: AbortSignal, work: () => Promise<unknown>): Promise<void> {
  try {
    for await (const _ of setInterval(seconds * SECOND, null, { signal }))
      await work().catch((error) => cli.note(`error: ${messageOf(error)}`));
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}

async function saveOr(stack: Stack, dir: string, consequence: string, all = false): Promise<void> {
  try {
    await stack.save(all);
  } catch (error) {
    throw new Error(`Could not save the stack to ${dir} (${messageOf(error)}). ${consequence}`);
  }
}

export function addLocal(cli: Cli): void {
  dataCommand(cli, "local", "run Forerunner with embedded databases (the local stack), until stopped")
    .option("--dir <DIR>", "the folder that keeps its data", DEFAULT_DIR)
    .option("--sample", "add made-up projects, events and queries; use it once for a folder")
    .option("--no-schedule", "start no scans or warming on a schedule")
    .option("--tick-every <SECONDS>", "also check for projects to scan this often")
    .option(
      "--outside-stores",
      "write to the Postgres and Redis that the environment names, in place of the embedded ones",
    )
    .action(async (options) => {
      const { dir } = options;
      const env = inheritedEnv(cli, options, CONNECTIONS);
      // Other commands read this stack's variables from a file, and may run in another folder.
      env.STORES_CA &&= resolve(env.STORES_CA);
      // A malformed --set is refused before anything starts.
      parseAssignments(options.set);
      const tickEvery =
        options.tickEvery &&
        parseNumber("--tick-every", options.tickEvery, z.number().min(1).max(86_400), "from 1 to 86400 seconds");
      const outside = STORES.filter((name) => env[name]).join(" and ");
      if (outside && !options.outsideStores) {
        throw new InputError(
          `The environment sets ${outside}, which may be a live stage's. Unset that to use the embedded engines, or add --outside-stores to write there.`,
        );
      }
      if (options.sample && env.CLICKHOUSE_URL)
        throw new InputError(
          "CLICKHOUSE_URL is set, and the sample is never loaded into it. Unset it, or leave out --sample.",
        );
      const files = await openData(cli, options, env);
      // Bad addresses are refused here, before anything starts.
      connectRedis(env);
      if (env.WARM_URL) connectApplication(commandHost(cli, env, 0));
      const holder = runningStack(dir);
      if (holder)
        throw new InputError(
          `Process ${holder} is running a local stack in ${dir}. If it is not, delete ${join(dir, "pid")}.`,
        );
      await mkdir(dir, { recursive: true, mode: 0o700 });
      await writeFile(join(dir, "pid"), String(process.pid));
      await rm(join(dir, "env"), { force: true });
      const stopping = new AbortController();
      const { signal } = stopping;
      for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const)
        cli.shell.onSignal(name, () => stopping.abort(STOPPED_EARLY));

      for (const name of ["CLICKHOUSE_URL", ...STORES])
        if (env[name]) cli.note(`Using ${name} in place of the embedded engine.`);
      cli.progress("Starting the local stack");
      const offset = clockOffset(options);
      const { now, sleep, count } = commandHost(cli, env, offset);
      const stack = await startStack({
        env: { ...env, FORERUNNER_CLOCK_OFFSET_MS: String(offset) },
        dir,
        now,
        sleep,
        count,
        log: (level, message, fields) => cli.note(JSON.stringify({ time: now(), level, message, ...fields })),
        onEvent: (event) => appendFileSync(join(dir, "events.jsonl"), `${JSON.stringify(event)}\n`),
      });
      const { host, db } = stack;
      try {
        const stored = await readStoredValues(db);
        const changes = checkChanges(fixSettings(stored).settings, parseAssignments(options.set, stored));
        // The functions would find a missing secret too, but only once they have work.
        if (env.SCAN_URL) connectAgent(host);
        // A log file replaces the stored demand, so an earlier release's history would be merged for nothing.
        if (!files.queryLog) for (const text of describeRollups(await mergeRollups(cli, host))) cli.note(text);
        if (options.sample) await loadSampleFleet(stack);
        const gaps = await loadData({ ...cli, signal }, stack, files);
        const settings = await changeSettings(db, changes);
        await resumeWork(stack);
        await saveOr(stack, dir, "The folder keeps its earlier tables. Fix the cause, and start again.", true);
        stack.startPolling();
        await replaceFile(join(dir, "env"), dotenv(host.env));
        showAnswer(cli, gaps, { url: host.env.FORERUNNER_URL, env: join(dir, "env") }, () => [
          [
            `The API is at ${host.env.FORERUNNER_URL}; its token and the stores' addresses are in ${join(dir, "env")}.`,
            `Scans are ${settings.enabled ? "on" : "off"} and warming is ${settings.WARMING_ENABLED ? "on" : "off"}. Other commands find this stack with --local ${dir}.`,
          ],
        ]);

        const planner = connectDecider(host);
        await Promise.all([
          every(cli, 5, signal, () => saveOr(stack, dir, "The save is tried again every 5 seconds.")),
          options.schedule && runSchedules(host, stack.invoke, signal),
          tickEvery && every(cli, tickEvery, signal, () => runTick(planner, manualTick(now()))),
        ]);
        cli.progress("Stopping");
        await stack.stopPolling();
        await saveOr(stack, dir, "What ClickHouse, Redis and the queues took since the last save is lost.");
      } finally {
        await stack.close();
        for (const name of ["env", "pid"]) await rm(join(dir, name), { force: true });
      }
    });
}
