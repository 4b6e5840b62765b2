// The executable as a process, for what only a process shows: signals, installs and the docs' examples.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { parseEnv } from "node:util";
import { onTestFinished } from "vitest";

export const BIN = resolve("bin/forerunner.js");

export async function outcome(child: ChildProcess) {
  const [stdout, stderr, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
  return { status, stdout, stderr, json: () => JSON.parse(stdout) };
}

/** Each process then finds the source compiled by an earlier one. */
export const NODE_COMPILE_CACHE = resolve("node_modules/.cache/node");

/** Runs the executable with only the given variables. */
export function spawnForerunner(args: string[], env: Record<string, string | undefined> = {}) {
  return outcome(spawn(process.execPath, [BIN, ...args], { env: { NODE_COMPILE_CACHE, ...env } }));
}

export async function until(isDone: () => unknown) {
  while (!(await isDone())) await sleep(25);
}

/** Waits for a `forerunner local` that has just been started, and gives its variables. Throws if it ends first. */
export async function whenReady(dir: string, ended: Promise<{ stderr: string }>) {
  let hasEnded = false;
  void ended.finally(() => {
    hasEnded = true;
  });
  await until(() => hasEnded || existsSync(join(dir, "env")));
  if (hasEnded) throw new Error((await ended).stderr);
  return parseEnv(readFileSync(join(dir, "env"), "utf8"));
}

/** `forerunner local`, once it is ready. */
export async function spawnLocal(dir: string, args: string[], env = {}) {
  rmSync(join(dir, "env"), { force: true });
  const child = spawn(process.execPath, [BIN, "local", "--dir", dir, ...args], { env: { NODE_COMPILE_CACHE, ...env } });
  const ended = outcome(child);
  let stderr = "";
  child.stderr.on("data", (text) => {
    stderr += text;
  });
  const stop = (signal: NodeJS.Signals = "SIGTERM") => {
    child.kill(signal);
    return ended;
  };
  onTestFinished(async () => void (await stop()));
  return {
    stop,
    stderrSoFar: () => stderr,
    env: await whenReady(dir, ended),
    run: (...command: string[]) => spawnForerunner([...command, "--local", dir]),
  };
}
