// Commands that we print for the user to run. Each is spelt the way that this one was started, so it runs as printed.

import { basename, extname, relative } from "node:path";
import type { Subject } from "../assessment/subject.ts";
import { assignmentsOf, type Changes } from "../presentation/advice.ts";
import { jsonOrUndefined } from "../runtime/json.ts";
import { shortName } from "../settings/settings.ts";
import type { Cli } from "./cli.ts";
import { DEFAULT_DIR } from "./local-folder.ts";
import type { Shell } from "./shell.ts";

function quoted(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

function executable({ env, script }: Shell): string[] {
  const { npm_lifecycle_event, npm_command } = env;
  if (npm_lifecycle_event === "forerunner") return ["npm", "run", "-s", "forerunner", "--"];
  if (basename(script) !== "forerunner") return ["node", relative(".", script)];
  return npm_command === "exec" ? ["npx", "forerunner"] : ["forerunner"];
}

function commandLine(shell: Shell, args: string[]): string {
  // `sst shell` names the stage that it has linked.
  const { stage } = Object(jsonOrUndefined(shell.env.SST_RESOURCE_App ?? ""));
  const sst = stage ? ["npm", "run", "-s", "sst", "--", "shell", "--stage", String(stage), "--"] : [];
  return [...sst, ...executable(shell), ...args].map(quoted).join(" ");
}

function shortAssignments(changes: Changes): string[] {
  return assignmentsOf(Object.fromEntries(Object.entries(changes).map(([key, value]) => [shortName(key), value])));
}

/** Changes these settings on the stage that this command looks at. `given` are this command's own --set values. */
function setCommand(cli: Cli, changes: Changes, given: string[]): string {
  const { local } = cli.program.opts();
  const stack = local ? ["--local", local === true ? DEFAULT_DIR : local] : [];
  return commandLine(cli.shell, ["settings", "set", ...given, ...shortAssignments(changes), ...stack]);
}

/** `report.html` becomes `report-next.html`. */
function nextName(path: string): string {
  const extension = extname(path);
  return `${path.slice(0, path.length - extension.length)}-next${extension}`;
}

/** This command again, with more options. A report goes to another file, so that the one which is being read stays. */
function sameCommandWith(cli: Cli, options: string[]): string {
  const args = cli.args.map((word, place, words) =>
    words[place - 1] === "--out" || word.startsWith("--out=") ? nextName(word) : word,
  );
  return commandLine(cli.shell, [...args, ...options]);
}

export interface NextStep {
  /** What the command is for, as the words that lead up to it. */
  purpose: string;
  command: string;
}

/** How to make a change. With no stage to change, a setting can only be tried. */
export function nextStep(
  cli: Cli,
  changes: Changes,
  { kind, assignments }: Pick<Subject, "kind" | "assignments">,
): NextStep {
  if (kind === "stage") return { purpose: "To make this change", command: setCommand(cli, changes, assignments) };
  const options = shortAssignments(changes).flatMap((assignment) => ["--set", assignment]);
  return { purpose: "To try it here", command: sameCommandWith(cli, options) };
}
