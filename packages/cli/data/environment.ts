import type { Env } from "../../runtime/config.ts";
import { stageEnv } from "../../runtime/config.ts";

const WHERE_IN_CLICKHOUSE = /^(CLICKHOUSE_URL|EVENTS_(TABLE|\w+_COLUMN)|QUERY_LOG_(TABLE|CLUSTER)|ROLLUP)$/;
const HOW_TO_READ = /^(QUERY_KIND_PREFIX|ACTIVITY_GUARD_ROWS)$/;

/** What a local stack takes from the environment: how to read ClickHouse, and the variables that `also` matches. */
export function inheritedEnv(also?: RegExp): Env {
  const env = stageEnv();
  const wanted = [HOW_TO_READ, also, env.CLICKHOUSE_URL ? WHERE_IN_CLICKHOUSE : undefined];
  return Object.fromEntries(
    Object.entries(env).filter(([name, value]) => value && wanted.some((pattern) => pattern?.test(name))),
  );
}
