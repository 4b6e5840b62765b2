import * as z from "zod";
import { InputError } from "../../runtime/errors.ts";
import type { Cli } from "../cli.ts";
import { parseNumber } from "../numbers.ts";
import { stageHost } from "../stage.ts";

export function addServe(cli: Cli): void {
  cli.program
    .command("serve")
    .description("run the API, scans and warming in this process, with the queues in Postgres")
    .option("--host <ADDRESS>", "the address to listen on", "127.0.0.1")
    .option("--port <N>", "the port to listen on", "8080")
    .action(async ({ host, ...options }) => {
      // To Node, an empty host means every address.
      if (!host.trim())
        throw new InputError("--host must be an address, such as 127.0.0.1, or 0.0.0.0 for all of them.");
      const port = parseNumber("--port", options.port, z.int().min(1).max(65_535), "a whole number from 1 to 65535");
      const stopping = new AbortController();
      for (const name of ["SIGINT", "SIGTERM"] as const) cli.shell.onSignal(name, () => stopping.abort());
      // Other commands end quietly when their output is closed. This one would lose logs and events, so it fails.
      process.stdout.prependListener("error", ({ code }: NodeJS.ErrnoException) => {
        cli.note(`error: standard output cannot be written (${code}), and logs and events go there.`);
        process.exitCode = 1;
      });
      const { serve } = await import("../../hosts/serve/serve.ts");
      await serve(stageHost(cli), { host, port }, stopping.signal);
    });
}
