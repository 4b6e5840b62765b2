import { examine } from "../../doctor/examine.ts";
import type { Cli } from "../cli.ts";
import { table } from "../output.ts";
import { stageHost } from "../stage.ts";

export function addDoctor(cli: Cli): void {
  cli.program
    .command("doctor")
    .description("check every connection, table, grant and setting, and say how to fix what is wrong")
    .action(async () => {
      const findings = await examine(stageHost(cli), (name) => cli.progress(`Checking: ${name}`));
      const healthy = findings.every(({ status }) => status !== "fail");
      if (!healthy) cli.hasFailed = true;
      cli.show({ ok: healthy, findings }, () => [
        table(
          [],
          findings.flatMap(({ status, check, detail, fix }) => [
            [status, check, detail],
            ...(fix ? [["", "", `-> ${fix}`]] : []),
          ]),
        ),
      ]);
    });
}
