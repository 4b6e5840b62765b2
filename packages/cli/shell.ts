import type { Env } from "../runtime/config.ts";

/** What a command's surroundings supply: the process, or a test that calls the command line as a function. */
export interface Shell {
  env: Env;
  /** The path by which the executable was started. */
  script: string;
  stdout: NodeJS.WritableStream;
  stderr: NodeJS.WritableStream & { isTTY?: boolean };
  /** From now on this signal calls `listener`, and no longer ends the process. */
  onSignal(name: NodeJS.Signals, listener: () => void): void;
  /** Registers a clean-up for when the command has ended, such as stopping its engines. A process that exits may skip it. */
  afterwards(release: () => Promise<void>): void;
}
