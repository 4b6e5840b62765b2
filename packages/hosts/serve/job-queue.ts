// pg-boss, which keeps the queues and the schedules in the stage's Postgres: its connection, its queues and their tables.

import { setTimeout as sleep } from "node:timers/promises";
import type { Clock, ConstructorOptions, PgBoss, Queue } from "pg-boss";
import * as z from "zod";
import { type Env, readConfig } from "../../runtime/config.ts";
import { ConfigError, messageOf, ServiceError } from "../../runtime/errors.ts";
import { databaseUrl, explain, postgresLimitMs } from "../../runtime/postgres.ts";
import { failureOf, poolConfig } from "../../runtime/stores/pg.ts";
import { SECOND } from "../../runtime/time.ts";
import type { QueueName } from "../../runtime/topology.ts";
import {
  cronOf,
  DEAD_LETTER_SECONDS,
  MAX_RECEIVES,
  QUEUE_NAMES,
  QUEUES,
  SCHEDULE_NAMES,
  SCHEDULE_RETRIES,
  TIMEOUT_SECONDS,
  visibilitySeconds,
} from "../../runtime/topology.ts";

export const SCHEMA = "forerunner_queue";
const QUEUE_CONNECTIONS = 4;

/** For an upgrade of pg-boss's tables, as for one of ours. */
const MIGRATION_SECONDS = 600;

/** It never goes back. If pg-boss went by this machine's clock and that were set back, its timers would wait for it to catch up. */
const STEADY_CLOCK: Clock = {
  now: () => Math.floor(performance.timeOrigin + performance.now()),
  setTimeout,
  clearTimeout: (timer) => clearTimeout(timer as NodeJS.Timeout),
  setInterval,
  clearInterval: (timer) => clearInterval(timer as NodeJS.Timeout),
};

export const NOT_MIGRATED = "The database is not up to date. Run `forerunner migrate`, with FORERUNNER_QUEUE=postgres.";

/** Whether the stage is one that `serve` runs. */
export function hasPostgresQueues(env: Env): boolean {
  const { FORERUNNER_QUEUE } = readConfig(env, {
    FORERUNNER_QUEUE: z.literal("postgres", "must be postgres, or unset for SQS").optional(),
  });
  const ofSqs = Object.values(QUEUES).flatMap(({ url, deadLetterUrl }) => [url, deadLetterUrl]);
  const stray = FORERUNNER_QUEUE && ofSqs.find((name) => env[name]);
  if (stray)
    throw new ConfigError(
      `${stray} is set beside FORERUNNER_QUEUE=postgres. A stage has one kind of queue, so unset one.`,
    );
  return FORERUNNER_QUEUE !== undefined;
}

export function deadLettersOf(queue: QueueName): string {
  return `${queue}-dlq`;
}

/** Throws pg-boss's error with the message that any other failure of Postgres would get. */
export function failedInQueue(error: unknown): never {
  return explain(failureOf(error));
}

/** Always over TCP, also to Neon. It neither supervises nor schedules unless `options` say so. */
export async function startJobQueue(
  env: Env,
  options: ConstructorOptions,
  onError: (error: unknown) => void = () => {},
): Promise<PgBoss> {
  const { DATABASE_URL } = readConfig(env, { DATABASE_URL: databaseUrl });
  const limitMs = postgresLimitMs(env, { extraSeconds: options.migrate ? MIGRATION_SECONDS : 0 });
  const pool = { ...poolConfig(new URL(DATABASE_URL), env, limitMs), max: QUEUE_CONNECTIONS };
  // Loaded only now, so that no other command waits for it.
  const { PgBoss } = await import("pg-boss");
  const boss = new PgBoss({
    ...(pool as ConstructorOptions),
    schema: SCHEMA,
    migrate: false,
    supervise: false,
    schedule: false,
    registerInstance: false,
    clock: STEADY_CLOCK,
    // The schedules go by Postgres's clock, so a change of it is to be noticed soon.
    clockMonitorIntervalSeconds: 10,
    ...options,
  });
  boss.on("error", onError);
  return boss.start().catch((error) => {
    if (/^pg-boss (is not installed|database requires migrations)/.test(messageOf(error)))
      throw new ConfigError(NOT_MIGRATED);
    return failedInQueue(error);
  });
}

/** Finished jobs are only wake-up messages, so they go soon. */
const KEPT = { deleteAfterSeconds: 3600 };

function queuesAsDeployed(): Queue[] {
  const ofMessages = QUEUE_NAMES.flatMap((name): Queue[] => {
    const timeout = TIMEOUT_SECONDS[QUEUES[name].consumer];
    return [
      { name: deadLettersOf(name), retentionSeconds: DEAD_LETTER_SECONDS },
      {
        ...KEPT,
        name,
        deadLetter: deadLettersOf(name),
        retryLimit: MAX_RECEIVES - 1,
        // Together, these bring a killed handler's message back when SQS would.
        expireInSeconds: timeout,
        retryDelay: visibilitySeconds(name) - timeout,
      },
    ];
  });
  const ofSchedules = SCHEDULE_NAMES.map((name) => ({
    ...KEPT,
    name,
    expireInSeconds: TIMEOUT_SECONDS[name],
    retryLimit: SCHEDULE_RETRIES,
    retryDelay: 60,
  }));
  return [...ofMessages, ...ofSchedules];
}

/**
 * pg-boss leaves the new indexes of an upgrade to be built in the background, and only an instance that may migrate builds
 * them. `serve` never migrates, so they are finished here. `failures` has the errors of this instance.
 */
async function finishBackgroundMigrations(boss: PgBoss, failures: unknown[]): Promise<void> {
  const deadline = performance.now() + MIGRATION_SECONDS * SECOND;
  while ((await boss.getBamStatus().catch(failedInQueue)).some(({ status }) => status !== "completed")) {
    if (failures.length) failedInQueue(failures[0]);
    if (performance.now() > deadline)
      throw new ServiceError("Postgres", "the queues' indexes are still being built. Run `forerunner migrate` again");
    await sleep(SECOND / 4);
  }
}

/** Creates or upgrades the queues' tables, the queues and the schedules. Safe to repeat. */
export async function migrateJobQueue(env: Env): Promise<void> {
  const failures: unknown[] = [];
  // A `migrate` that follows another waits this long for its turn at the background migrations. pg-boss allows no less.
  const boss = await startJobQueue(env, { migrate: true, bamIntervalSeconds: 10 }, (error) => failures.push(error));
  try {
    for (const { name, ...options } of queuesAsDeployed()) {
      await boss.createQueue(name, options);
      await boss.updateQueue(name, options);
    }
    // After time in which no `serve` ran, each schedule fires once for all that it missed.
    for (const name of SCHEDULE_NAMES)
      await boss.schedule(name, cronOf(name), null, {
        tz: "UTC",
        missed: "once",
      });
    await finishBackgroundMigrations(boss, failures);
  } catch (error) {
    if (error instanceof ServiceError) throw error;
    failedInQueue(error);
  } finally {
    await boss.stop();
  }
}

export async function hasEveryQueue(boss: PgBoss): Promise<boolean> {
  const [queues, schedules] = await Promise.all([boss.getQueues(), boss.getSchedules()]).catch(failedInQueue);
  const isAmong = (some: { name: string }[], wanted: string): boolean => some.some(({ name }) => name === wanted);
  return (
    queuesAsDeployed().every(({ name }) => isAmong(queues, name)) &&
    SCHEDULE_NAMES.every((name) => isAmong(schedules, name))
  );
}
