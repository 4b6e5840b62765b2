import { type Env, stageEnv } from "../runtime/config.ts";
import { type Host, sleep } from "../runtime/host.ts";
import { hasPostgresQueues } from "../serve/job-queue.ts";
import { commandTransport } from "../serve/transport.ts";
import { DEFAULT_DIR, localEnv } from "./local-folder.ts";
import { note } from "./output.ts";
import { program } from "./program.ts";

/** A host for work done in this process. Only trouble is logged. */
export function commandHost(env: Env, clockOffsetMs: number): Host {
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
export function stageHost(): Host {
  const { local } = program.opts();
  const env = local ? localEnv(local === true ? DEFAULT_DIR : local) : stageEnv();
  const host = commandHost(env, Number(env.FORERUNNER_CLOCK_OFFSET_MS ?? 0));
  return hasPostgresQueues(env) ? { ...host, transport: commandTransport(env) } : host;
}
