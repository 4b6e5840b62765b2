// The command line, called as a function. It shares this process's ClickHouse, so no engine boots for it.
// Spawn the command only to test a signal, an install or an example of the docs.
import { EventEmitter } from "node:events";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { Writable } from "node:stream";
import { onTestFinished } from "vitest";
import { main } from "../../packages/cli/main.ts";
import type { Env } from "../../packages/runtime/config.ts";
import { BIN, whenReady } from "./processes.ts";

function start(args: string[], env: Env) {
  const written = { stdout: "", stderr: "" };
  const stream = (name: keyof typeof written) =>
    new Writable({
      write(chunk, _, done) {
        written[name] += chunk;
        done();
      },
    });
  const signals = new EventEmitter();
  const releases: (() => Promise<void>)[] = [];
  const running = main(args, {
    env,
    script: BIN,
    stdout: stream("stdout"),
    stderr: stream("stderr"),
    onSignal: (name, listener) => signals.on(name, listener),
    afterwards: (release) => releases.push(release),
  });
  const ended = running.then(async (status) => {
    for (const release of releases) await release();
    return { status, ...written, json: () => JSON.parse(written.stdout) };
  });
  return { ended, written, signals };
}

/** Runs a command with only the given variables. */
export function forerunner(args: string[], env: Env = {}) {
  return start(args, env).ended;
}

/** `forerunner local`, once it is ready. One runs at a time. A test that kills it needs `spawnLocal`. */
export async function startLocal(dir: string, args: string[], env: Env = {}) {
  rmSync(join(dir, "env"), { force: true });
  const { ended, written, signals } = start(["local", "--dir", dir, ...args], env);
  const stop = () => {
    signals.emit("SIGTERM");
    return ended;
  };
  onTestFinished(async () => void (await stop()));
  const stackEnv = await whenReady(dir, ended);
  return {
    stop,
    stderrSoFar: () => written.stderr,
    env: stackEnv,
    // With its variables, since --local looks for another process.
    run: (...command: string[]) => forerunner(command, stackEnv),
  };
}
