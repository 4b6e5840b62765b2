import { DescribeEventBusCommand } from "@aws-sdk/client-eventbridge";
import { assignmentsOf } from "../runtime/advice.ts";
import { failedIn } from "../runtime/aws.ts";
import { busClient } from "../runtime/bus.ts";
import { bearerToken, readConfig } from "../runtime/config.ts";
import type { Host } from "../runtime/host.ts";
import { pendingMigrations } from "../runtime/migrate.ts";
import { connectPostgres } from "../runtime/postgres.ts";
import { queueAttributes } from "../runtime/queue-admin.ts";
import { hasRedis } from "../runtime/redis.ts";
import { MAX_RECEIVES, QUEUE_NAMES, QUEUES, type QueueName, visibilitySeconds } from "../runtime/topology.ts";
import { counted, when } from "../runtime/words.ts";
import { readSettings } from "../settings/store.ts";
import { describeBacklog, judgeBacklog } from "../suggestions/planning/backlog.ts";
import { countRoots } from "../suggestions/projects/eligibility.ts";
import { NO_VIEWS, REPORT_VIEWS, readViewsSince } from "../suggestions/projects/views.ts";
import { connectAgent } from "../suggestions/scanning/agent.ts";
import { connectCache } from "../warming/selection/cache.ts";
import { fail, ok, type Probe, warn } from "./finding.ts";

const REDEPLOY = "Run `sst deploy`, and run this under `sst shell`.";

export function postgresProbes({ env, now }: Host): Probe[] {
  return [
    {
      name: "Postgres",
      fix: "Set DATABASE_URL to a PostgreSQL database.",
      async run() {
        const pending = await pendingMigrations(connectPostgres(env));
        return pending.length
          ? fail(`migrations are pending: ${pending.join(", ")}`, "Run `forerunner migrate`.")
          : ok("migrated");
      },
    },
    {
      name: "projects",
      needs: "Postgres",
      fix: "Run `forerunner migrate`.",
      async run() {
        const db = connectPostgres(env);
        const settings = await readSettings(db);
        const { all, eligible } = await countRoots(db, settings, now());
        const detail = `${counted(all, "root")}, ${eligible} eligible; scans are ${settings.enabled ? "on" : "off"}`;
        return eligible
          ? ok(detail)
          : warn(detail, "Import projects with ai_approved, ingested_event and set_up, or raise eligibility_tier.");
      },
    },
    {
      name: "views",
      needs: "Postgres",
      fix: "Run `forerunner migrate`.",
      async run() {
        const db = connectPostgres(env);
        const since = await readViewsSince(db, now());
        if (since) return ok(`reported since ${when(since)}`);
        const { unseen_after_days } = await readSettings(db);
        return unseen_after_days ? warn(NO_VIEWS, REPORT_VIEWS) : ok("none lately, and no setting needs them");
      },
    },
    {
      name: "backlog",
      needs: "Postgres",
      fix: "Run `forerunner migrate`.",
      async run() {
        const db = connectPostgres(env);
        const settings = await readSettings(db);
        const { backlog, advice } = await judgeBacklog(db, settings, now());
        if (!advice) return ok(describeBacklog(backlog));
        const { text, set } = advice;
        const fewerProjects = { eligibility_tier: Math.max(settings.eligibility_tier - 1, 0) };
        return warn(
          `${describeBacklog(backlog)}. ${text}`,
          `Run \`forerunner settings set ${assignmentsOf(set ?? fewerProjects).join(" ")}\`.`,
        );
      },
    },
  ];
}

function queueProbe({ env }: Host, queue: QueueName): Probe {
  return {
    name: `${queue} queue`,
    fix: REDEPLOY,
    async run() {
      const live = await queueAttributes(env, QUEUES[queue].url);
      const dead = await queueAttributes(env, QUEUES[queue].deadLetterUrl);
      const redrive = JSON.parse(live.RedrivePolicy ?? "{}");
      if (redrive.deadLetterTargetArn !== dead.QueueArn || Number(redrive.maxReceiveCount) !== MAX_RECEIVES) {
        return fail(`a message that has failed ${MAX_RECEIVES} times is not moved to its dead-letter queue`);
      }
      if (Number(live.VisibilityTimeout) < visibilitySeconds(queue))
        return fail(
          `its visibility timeout is under ${visibilitySeconds(queue)} s, so a message may come again while it is being worked on`,
        );
      const letters = Number(dead.ApproximateNumberOfMessages);
      return letters
        ? warn(counted(letters, "dead letter"), "Mend the cause, then run `forerunner replay`.")
        : ok("no dead letters");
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
        await cache.redis.set(`${cache.prefix}:doctor`, "1", 1);
        return ok("takes writes");
      },
    },
    ...QUEUE_NAMES.map((queue) => queueProbe(host, queue)),
    {
      name: "event bus",
      fix: REDEPLOY,
      async run() {
        const { client, name } = busClient(env);
        await client.send(new DescribeEventBusCommand({ Name: name })).catch(failedIn("EventBridge"));
        return ok(name);
      },
    },
    {
      name: "API",
      fix: "Set FORERUNNER_TOKEN and deploy again, so that the function has the same token.",
      async run() {
        if (!env.FORERUNNER_URL || !env.FORERUNNER_TOKEN) return fail("FORERUNNER_URL or FORERUNNER_TOKEN is not set");
        const { status } = await fetch(`${env.FORERUNNER_URL.replace(/\/$/, "")}/openapi.json`, {
          headers: { authorization: `Bearer ${readConfig(env, { FORERUNNER_TOKEN: bearerToken }).FORERUNNER_TOKEN}` },
          signal: AbortSignal.timeout(15_000),
        });
        return status === 200 ? ok("answers with the token") : fail(`it answered HTTP ${status}`);
      },
    },
    {
      name: "scanner",
      fix: "Set SCAN_URL and SCAN_SECRET, or neither.",
      async run() {
        if (env.SCAN_URL) connectAgent(host);
        return ok(env.SCAN_URL ? "your agent (configured; not called)" : "built in");
      },
    },
  ];
}
