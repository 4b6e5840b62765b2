// The command line as a process.

import { main } from "./main.ts";

/** A reader that has gone, as `head` does, is no failure. A full disk is one. */
function exit(writeError?: NodeJS.ErrnoException | null): never {
  if (writeError && writeError.code !== "EPIPE") process.exitCode = 1;
  return process.exit();
}

process.stdout.on("error", exit);
process.exitCode = await main(process.argv.slice(2), {
  env: process.env,
  script: process.argv[1] ?? "",
  stdout: process.stdout,
  stderr: process.stderr,
  onSignal: (name, listener) => process.on(name, listener),
  // A throwaway stack's engines end with the process, which is quicker than stopping them.
  afterwards: () => {},
});
process.stdout.write("", exit);
