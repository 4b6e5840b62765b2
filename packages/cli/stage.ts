import { hasPostgresQueues } from "../hosts/serve/job-queue.ts";
import { commandTransport } from "../hosts/serve/transport.ts";
import { type Env, stageEnv } from "../runtime/config.ts";
import { type Host, sleep } from "../runtime/host.ts";
import type { Cli } from "./cli.ts";
import { DEFAULT_DIR, localEnv } from "./local-folder.ts";

/** A host for work done in this process. Only warnings are printed. */
export function commandHost({ note }: Cli, env: Env, clockOffsetMs: number): Host {
  return {
    env,
    now: () => new Date(Date.now() + clockOffsetMs),
    sleep,
    log: (level, message, fields) =>
      level === "warn" && note(`warning: ${message}${fields?.error ? ` (${fields.error})` : ""}`),
    count: () => {},
  };
}

/** The stage that the environment names, or the local stack. Their variables are never mixed. */
export function stageHost(cli: Cli): Host {
  const { local } = cli.program.opts();
  const env = local ? localEnv(local === true ? DEFAULT_DIR : local) : stageEnv(cli.shell.env);
  const host = commandHost(cli, env, Number(env.FORERUNNER_CLOCK_OFFSET_MS ?? 0));
  return hasPostgresQueues(env) ? { ...host, transport: commandTransport(env) } : host;
}
