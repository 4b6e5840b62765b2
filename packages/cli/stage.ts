import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parseEnv } from "node:util";
import { Command } from "@commander-js/extra-typings";
import { type Env, stageEnv } from "../runtime/config.ts";
import { InputError } from "../runtime/errors.ts";
import type { Host } from "../runtime/host.ts";
import { type Block, note, print, printJson } from "./output.ts";

export const DEFAULT_DIR = ".forerunner";

/** Each file of `commands/` adds its commands to this. */
export const program = new Command("forerunner")
  .description("Runs AI scans and cache warming only for the projects where they pay.")
  .option("--json", "print one JSON document")
  .option("--local [DIR]", `use the local stack that is running in DIR (default ${DEFAULT_DIR})`)
  .configureHelp({ showGlobalOptions: true })
  .exitOverride();

/** Prints a result in the form that was asked for. */
export function show(json: unknown, text: () => Block[]): void {
  if (program.opts().json) printJson(json);
  else print(text());
}

/** A host for work done in this process. Only trouble is logged. */
export function commandHost(env: Env, clockOffsetMs: number): Host {
  return {
    env,
    now: () => new Date(Date.now() + clockOffsetMs),
    log: (level, message, fields) =>
      level === "warn" && note(`warning: ${message}${fields?.error ? ` (${fields.error})` : ""}`),
    count: () => {},
  };
}

/** The stage that the environment names, or the local stack. Their variables are never mixed. */
export function stageHost(): Host {
  const { local } = program.opts();
  const env = local ? localEnv(local === true ? DEFAULT_DIR : local) : stageEnv();
  return commandHost(env, Number(env.FORERUNNER_CLOCK_OFFSET_MS ?? 0));
}

function localEnv(dir: string): Env {
  if (!runningStack(dir))
    throw new InputError(`No local stack is running in ${dir}. Start one with \`forerunner local --dir ${dir}\`.`);
  try {
    return parseEnv(readFileSync(join(dir, "env"), "utf8"));
  } catch {
    throw new InputError(`The local stack in ${dir} is still starting. It is ready when ${join(dir, "env")} appears.`);
  }
}

/** The id of the process that holds `dir`, if it is alive. */
export function runningStack(dir: string): number | undefined {
  try {
    const pid = Number(readFileSync(join(dir, "pid"), "utf8"));
    return pid > 0 && pid !== process.pid && process.kill(pid, 0) ? pid : undefined;
  } catch {
    return undefined;
  }
}
