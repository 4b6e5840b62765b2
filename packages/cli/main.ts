import { CommanderError } from "@commander-js/extra-typings";
import { ConfigError, InputError, messageOf } from "../runtime/errors.ts";
// In the order that the help lists them.
import "./commands/try.ts";
import "./commands/savings.ts";
import "./commands/local.ts";
import "./commands/serve.ts";
import "./commands/setup.ts";
import "./commands/doctor.ts";
import "./commands/ticks.ts";
import "./commands/explain.ts";
import "./commands/status.ts";
import "./commands/warming.ts";
import "./commands/evidence.ts";
import { note } from "./output.ts";
import { program } from "./program.ts";

function exitStatus(error: unknown): number {
  // Commander has printed its own message, or the help.
  if (error instanceof CommanderError) return error.exitCode && 2;
  note(`error: ${messageOf(error)}`);
  return error instanceof ConfigError || (error instanceof InputError && [400, 404].includes(error.status)) ? 2 : 1;
}

// The reader has gone, as `head` does.
process.stdout.on("error", () => process.exit());
await program.parseAsync().catch((error) => {
  process.exitCode = exitStatus(error);
});
// A throwaway stack's engines end with the process.
process.stdout.write("", () => process.exit());
