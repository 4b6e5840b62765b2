import { type Env, stageEnv } from "../../runtime/config.ts";
import { configuredProfile, readProfileFile } from "../../warming/application/configured.ts";
import type { Cli } from "../cli.ts";
import type { DataOptions } from "./options.ts";

const WHERE_IN_CLICKHOUSE = /^(CLICKHOUSE_URL|EVENTS_(TABLE|\w+_COLUMN)|QUERY_LOG_(TABLE|CLUSTER))$/;
const HOW_TO_READ = /^(QUERY_KIND_PREFIX|ACTIVITY_GUARD_ROWS)$/;

/** What a local stack takes from the environment: how to read ClickHouse, and the variables that `also` matches. */
export function inheritedEnv({ shell }: Cli, options: DataOptions, also?: RegExp): Env {
  const env = stageEnv(shell.env);
  const wanted = [HOW_TO_READ, also, env.CLICKHOUSE_URL ? WHERE_IN_CLICKHOUSE : undefined];
  const inherited = Object.entries(env).filter(
    ([name, value]) => value && wanted.some((pattern) => pattern?.test(name)),
  );
  return { ...Object.fromEntries(inherited), ...profileEnv(options, env) };
}

/** The profile that --application or the environment names. A bad one is refused here, before anything starts. */
export function profileEnv({ application }: DataOptions, env: Env): Env {
  const json = application
    ? readProfileFile(application)
    : env.APPLICATION_JSON || (env.APPLICATION && readProfileFile(env.APPLICATION));
  const named = json ? { APPLICATION_JSON: json } : {};
  configuredProfile({ ...env, ...named });
  return named;
}
