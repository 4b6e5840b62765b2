// The files by which commands find a running local stack.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parseEnv } from "node:util";
import type { Env } from "../runtime/config.ts";
import { InputError } from "../runtime/errors.ts";

export const DEFAULT_DIR = ".forerunner";

/** Dotenv loaders know none of a shell's escapes, so the value goes in whichever quotes need none. */
function quoted(value: string): string {
  if (/^[\w@%+=:,./?-]*$/.test(value)) return value;
  if (value.includes("'") && !/["$`\\]/.test(value)) return `"${value}"`;
  // If neither kind will do, %27 still means an apostrophe in a URL.
  return `'${value.replaceAll("'", "%27")}'`;
}

/** Readable by dotenv loaders and by a shell. */
export function dotenv(env: Env): string {
  return Object.entries(env)
    .map(([name, value = ""]) => `${name}=${quoted(value)}\n`)
    .join("");
}

export function localEnv(dir: string): Env {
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
