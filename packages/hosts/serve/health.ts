import sql, { raw } from "sql-template-tag";
import * as z from "zod";
import type { Env } from "../../runtime/config.ts";
import { connectPostgres } from "../../runtime/postgres.ts";
import { SCHEMA } from "./job-queue.ts";

/** Under what a load balancer or Prometheus usually waits. */
const ANSWER_SECONDS = 4;

/** Whether Postgres answers, and some `serve` has looked at the schedules lately. pg-boss does that twice a minute. */
export function healthCheck(env: Env): () => Promise<boolean> {
  // On the API's own connections, so that it fails while they do.
  const db = connectPostgres(env, { mostSeconds: ANSWER_SECONDS });
  return async () => {
    const statement = sql`select from ${raw(SCHEMA)}.version
      where cron_on between now() - interval '3 minutes' and now() + interval '3 minutes'`;
    return (await db.rows(z.unknown(), statement).catch(() => [])).length > 0;
  };
}
