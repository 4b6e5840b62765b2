import { examine } from "../../doctor/examine.ts";
import { progress, table } from "../output.ts";
import { program, show } from "../program.ts";
import { stageHost } from "../stage.ts";

program
  .command("doctor")
  .description("check every connection, table, grant and setting, and say how to mend it")
  .action(async () => {
    const findings = await examine(stageHost(), (name) => progress(`Checking: ${name}`));
    const healthy = findings.every(({ status }) => status !== "fail");
    if (!healthy) process.exitCode = 1;
    show({ ok: healthy, findings }, () => [
      table(
        [],
        findings.flatMap(({ status, check, detail, fix }) => [
          [status, check, detail],
          ...(fix ? [["", "", `-> ${fix}`]] : []),
        ]),
      ),
    ]);
  });
