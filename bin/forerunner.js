#!/usr/bin/env node
// Runs the command line under Node 24, which Lambda, middy and the embedded ClickHouse need. On an older Node it
// hands over to the copy that npm installed as an optional dependency.
import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";

function packagedNode() {
  const name = `node-${process.platform === "darwin" ? "bin-" : ""}${process.platform}-${process.arch}`;
  try {
    return join(dirname(createRequire(import.meta.url).resolve(`${name}/package.json`)), "bin", "node");
  } catch {
    console.error(`error: Forerunner needs Node 24. Install that, or the optional package ${name}.`);
    process.exit(1);
  }
}

if (Number.parseInt(process.versions.node, 10) >= 24) {
  // A checkout runs its source. An installed package has only JavaScript.
  const source = new URL("../packages/cli/executable.ts", import.meta.url);
  await import(existsSync(source) ? source : new URL("../dist/main.js", import.meta.url));
} else {
  // The channel closes if this process is killed outright, and the child then ends too.
  const orphanGuard = "data:text/javascript,process.on('disconnect',()=>process.kill(process.pid)).channel?.unref()";
  const child = spawn(packagedNode(), ["--import", orphanGuard, ...process.argv.slice(1)], { stdio: [0, 1, 2, "ipc"] });
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => child.kill(signal));
  child.on("exit", (code) => process.exit(code ?? 1));
}
