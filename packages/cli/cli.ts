// One run of the command line: its arguments, its output and its exit status.

import { Command } from "@commander-js/extra-typings";
import manifest from "../../package.json" with { type: "json" };
import { DEFAULT_DIR } from "./local-folder.ts";
import { type Block, createOutput, type Output } from "./output.ts";
import type { Shell } from "./shell.ts";

export interface Cli extends Output {
  shell: Shell;
  args: string[];
  /** Each file of `commands/` adds its commands to this. */
  program: Command<[], { json?: true; local?: string | true }>;
  /** Prints a result in the form that was asked for. */
  show(json: unknown, text: () => Block[]): void;
  /** Set by a command that prints its result, and must still end with the exit status 1. */
  hasFailed: boolean;
}

export function createCli(args: string[], shell: Shell): Cli {
  const output = createOutput(shell);
  const program = new Command("forerunner")
    .description("Runs AI scans and cache warming only for the projects where they pay.")
    .version(manifest.version, "--version", "print the version")
    .option("--json", "print one JSON document")
    .option("--local [DIR]", `use the local stack that is running in DIR (default ${DEFAULT_DIR})`)
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ writeOut: (text) => shell.stdout.write(text), writeErr: (text) => shell.stderr.write(text) })
    .exitOverride();
  return {
    ...output,
    shell,
    args,
    program,
    show: (json, text) => (program.opts().json ? output.printJson(json) : output.print(text())),
    hasFailed: false,
  };
}
