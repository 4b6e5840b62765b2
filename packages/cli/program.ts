import { Command } from "@commander-js/extra-typings";
import manifest from "../../package.json" with { type: "json" };
import { describeLeftOut, type LeftOut } from "../runtime/left-out.ts";
import { DEFAULT_DIR } from "./local-folder.ts";
import type { Block } from "./output.ts";
import { print, printJson } from "./output.ts";

/** Each file of `commands/` adds its commands to this. */
export const program = new Command("forerunner")
  .description("Runs AI scans and cache warming only for the projects where they pay.")
  .version(manifest.version, "--version", "print the release")
  .option("--json", "print one JSON document")
  .option("--local [DIR]", `use the local stack that is running in DIR (default ${DEFAULT_DIR})`)
  .configureHelp({ showGlobalOptions: true })
  .exitOverride();

/** Prints a result in the form that was asked for. */
export function show(json: unknown, text: () => Block[]): void {
  if (program.opts().json) printJson(json);
  else print(text());
}

/** As `show`, for a result that rests on files. The rows that were left out of them are part of it. */
export function showFromFiles(leftOut: LeftOut[], json: object, text: () => Block[]): void {
  if (leftOut.length) show({ ...json, left_out: leftOut }, () => [...text(), leftOut.map(describeLeftOut)]);
  else show(json, text);
}
