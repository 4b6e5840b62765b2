// Messages through the stage's Postgres, for `serve` and for the commands of its stage.

import type { PgBoss } from "pg-boss";
import sql, { raw } from "sql-template-tag";
import * as z from "zod";
import { inBatches } from "../../runtime/batches.ts";
import type { Env } from "../../runtime/config.ts";
import { connectPostgres } from "../../runtime/postgres.ts";
import { MAX_DELAY_SECONDS, type QueueName } from "../../runtime/topology.ts";
import type { Publish, QueueDepth, Transport } from "../../runtime/transport.ts";
import { deadLettersOf, failedInQueue, SCHEMA, startJobQueue } from "./job-queue.ts";

const AT_ONCE = 1000;

/** A job's data. */
export interface Envelope {
  body: string;
}

const depth = z.object({ waiting: z.int(), in_flight: z.int(), dead_letters: z.int() });

/** From the table itself, since the counts that pg-boss gives may be a minute old. */
async function readDepth(env: Env, queue: QueueName): Promise<QueueDepth> {
  const [found] = await connectPostgres(env).rows(
    depth,
    sql`
      select count(*) filter (where name = ${queue} and state < 'active')::int as waiting,
        count(*) filter (where name = ${queue} and state = 'active')::int as in_flight,
        count(*) filter (where name <> ${queue})::int as dead_letters
      from ${raw(SCHEMA)}.job where name in (${queue}, ${deadLettersOf(queue)}) and state <= 'active'`,
  );
  return found as QueueDepth;
}

export function postgresTransport(env: Env, open: () => Promise<PgBoss>, publish: Publish): Transport {
  return {
    sendTo: (queue) => async (messages) => {
      for await (const batch of inBatches(messages, { count: AT_ONCE })) {
        const jobs = batch.map(({ body, delaySeconds = 0 }) => ({
          data: { body } satisfies Envelope,
          // As text, it is a number of seconds by Postgres's clock.
          startAfter: String(Math.min(Math.ceil(delaySeconds), MAX_DELAY_SECONDS)),
        }));
        await (await open()).insert(queue, jobs).catch(failedInQueue);
      }
    },
    depthOf: (queue) => readDepth(env, queue),
    async moveDeadLetters(queue) {
      const boss = await open();
      // Counted first, so that a message which dies again meanwhile does not keep this going.
      const { dead_letters } = await readDepth(env, queue);
      if (dead_letters) await boss.redrive(deadLettersOf(queue), { limit: dead_letters }).catch(failedInQueue);
    },
    publish,
  };
}

/** It connects only if it is used, and publishes no event: an operator reads those in the output of `serve`. */
export function commandTransport(env: Env): Transport {
  let boss: Promise<PgBoss> | undefined;
  function open(): Promise<PgBoss> {
    boss ??= startJobQueue(env, {});
    return boss;
  }
  return postgresTransport(env, open, null);
}
