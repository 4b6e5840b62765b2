import { randomUUID } from "node:crypto";
import { DescribeEventBusCommand } from "@aws-sdk/client-eventbridge";
import { counted } from "../presentation/words.ts";
import { failedIn } from "../runtime/aws.ts";
import { busClient } from "../runtime/bus.ts";
import { bearerToken, type Env, readConfig } from "../runtime/config.ts";
import { networkProblem } from "../runtime/errors.ts";
import type { Host } from "../runtime/host.ts";
import { connectPostgres } from "../runtime/postgres.ts";
import { queueAttributes, queueDepth } from "../runtime/queue-admin.ts";
import { hasRedis } from "../runtime/redis.ts";
import { MAX_RECEIVES, QUEUE_NAMES, QUEUES, type QueueName, visibilitySeconds } from "../runtime/topology.ts";
import { readSettings } from "../settings/store.ts";
import { connectCache } from "../warming/select/redis-copy.ts";
import { fail, ok, type Probe, warn } from "./finding.ts";
import { checkScanner } from "./scans.ts";

const REDEPLOY = "Deploy, and run this under `sst shell`, as docs/deploy.md shows.";

/** What is wrong with the way that an SQS queue is set up, if anything. */
async function faultOfSqs(env: Env, queue: QueueName): Promise<string | undefined> {
  const live = await queueAttributes(env, QUEUES[queue].url);
  const dead = await queueAttributes(env, QUEUES[queue].deadLetterUrl);
  const redrive = JSON.parse(live.RedrivePolicy ?? "{}");
  if (redrive.deadLetterTargetArn !== dead.QueueArn || Number(redrive.maxReceiveCount) !== MAX_RECEIVES)
    return `a message that has failed ${MAX_RECEIVES} times is not moved to its dead-letter queue`;
  if (Number(live.VisibilityTimeout) < visibilitySeconds(queue))
    return `its visibility timeout is under ${visibilitySeconds(queue)} s, so a message may come again while it is being worked on`;
  return undefined;
}

function queueProbe(host: Host, queue: QueueName): Probe {
  return {
    name: `${queue} queue`,
    fix: host.transport ? "Run `forerunner migrate`." : REDEPLOY,
    async run() {
      const fault = !host.transport && (await faultOfSqs(host.env, queue));
      if (fault) return fail(fault);
      const { dead_letters } = await queueDepth(host, queue);
      return dead_letters
        ? warn(counted(dead_letters, "dead letter"), "Fix the cause, then run `forerunner replay`.")
        : ok("no dead letters");
    },
  };
}

/** It asks for a route that reads Postgres, since the API may run where it cannot reach the stores. */
function apiProbe({ env, transport }: Host): Probe {
  const again = transport ? "start `forerunner serve` again" : "deploy again";
  return {
    name: "API",
    fix: `Check FORERUNNER_URL and FORERUNNER_TOKEN, and ${again}, so that the API has the same token.`,
    async run() {
      if (!env.FORERUNNER_URL || !env.FORERUNNER_TOKEN) return fail("FORERUNNER_URL or FORERUNNER_TOKEN is not set");
      const nobody = randomUUID();
      const answer = await fetch(`${env.FORERUNNER_URL.replace(/\/$/, "")}/projects/${nobody}/suggestions`, {
        headers: { authorization: `Bearer ${readConfig(env, { FORERUNNER_TOKEN: bearerToken }).FORERUNNER_TOKEN}` },
        signal: AbortSignal.timeout(35_000),
      }).catch((error) => Promise.reject(new Error(networkProblem(error))));
      const { status } = answer;
      if (status >= 500) {
        const fix = transport
          ? "See the log of `forerunner serve`."
          : "If the stores are in a VPC, set VPC_STORES=true and deploy again.";
        return fail(`it answered HTTP ${status}, so it probably cannot reach Postgres`, fix);
      }
      // Any server may answer 404, but only ours says that it has no such project.
      const isOurs = status === 404 && (await answer.text()).includes(`There is no project \\"${nobody}`);
      return isOurs ? ok("answers with the token, and reaches Postgres") : fail(`it answered HTTP ${status}`);
    },
  };
}

export function serviceProbes(host: Host): Probe[] {
  const { env } = host;
  return [
    {
      name: "Redis",
      fix: "Set REDIS_URL, or UPSTASH_REDIS_REST_URL and a read-write UPSTASH_REDIS_REST_TOKEN, for a database with room.",
      async run() {
        if (!hasRedis(env) && !(await readSettings(connectPostgres(env))).WARMING_ENABLED)
          return ok("none, and none is needed while warming is off");
        const cache = connectCache(host);
        const shards = (await cache.redis.countShards?.()) ?? 1;
        if (shards > 1)
          return fail(`it is a cluster of ${shards} shards`, "Use a Redis with one shard, or without cluster mode.");
        await cache.redis.set(`${cache.prefix}:doctor`, "1", 1);
        return ok("takes writes");
      },
    },
    ...QUEUE_NAMES.map((queue) => queueProbe(host, queue)),
    {
      name: "event bus",
      fix: REDEPLOY,
      async run() {
        if (host.transport) return ok("none: `forerunner serve` writes events to its standard output");
        const { client, name } = busClient(env);
        await client.send(new DescribeEventBusCommand({ Name: name })).catch(failedIn("EventBridge"));
        return ok(name);
      },
    },
    apiProbe(host),
    {
      name: "scanner",
      needs: "Postgres",
      fix: "Set SCAN_URL and SCAN_SECRET, or neither.",
      run: () => checkScanner(host),
    },
  ];
}
