import { CommanderError } from "@commander-js/extra-typings";
import { ConfigError, InputError, messageOf } from "../runtime/errors.ts";
import { type Cli, createCli } from "./cli.ts";
import { addDoctor } from "./commands/doctor.ts";
import { addBacktest, addCoverage, addReport } from "./commands/evidence.ts";
import { addExplain } from "./commands/explain.ts";
import { addLocal } from "./commands/local.ts";
import { addSavings } from "./commands/savings.ts";
import { addSelection } from "./commands/selection.ts";
import { addServe } from "./commands/serve.ts";
import { addMigrate, addProjects, addSettings } from "./commands/setup.ts";
import { addStatus } from "./commands/status.ts";
import { addPlan, addReplay, addScan, addTick } from "./commands/ticks.ts";
import { addTry } from "./commands/try.ts";
import { addWarm } from "./commands/warm.ts";
import type { Shell } from "./shell.ts";

/** In the order that the help lists them. */
const COMMANDS = [
  addTry,
  addSavings,
  addLocal,
  addServe,
  addMigrate,
  addProjects,
  addSettings,
  addDoctor,
  addPlan,
  addTick,
  addReplay,
  addScan,
  addExplain,
  addStatus,
  addSelection,
  addWarm,
  addBacktest,
  addCoverage,
  addReport,
];

function exitStatus({ note }: Cli, error: unknown): number {
  // Commander has printed its own message, or the help.
  if (error instanceof CommanderError) return error.exitCode && 2;
  note(`error: ${messageOf(error)}`);
  return error instanceof ConfigError || (error instanceof InputError && [400, 404].includes(error.status)) ? 2 : 1;
}

/** Runs one command, and gives its exit status. */
export async function main(args: string[], shell: Shell): Promise<number> {
  const cli = createCli(args, shell);
  for (const add of COMMANDS) add(cli);
  try {
    await cli.program.parseAsync(args, { from: "user" });
    return cli.hasFailed ? 1 : 0;
  } catch (error) {
    return exitStatus(cli, error);
  }
}
