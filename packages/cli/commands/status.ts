import type { Cli } from "../cli.ts";
import { stageHost } from "../stage.ts";
import { describeStatus } from "../status/describe.ts";
import { readStatus, statusJson } from "../status/read.ts";

export function addStatus(cli: Cli): void {
  cli.program
    .command("status")
    .description("show what is failing, the latest scans and warms, the queues, and what was spent and saved")
    .action(async () => {
      const status = await readStatus(stageHost(cli));
      cli.show(statusJson(status), () => describeStatus(cli, status));
    });
}
