import { clickHouseProbes } from "../../doctor/clickhouse.ts";
import { type Finding, fail } from "../../doctor/finding.ts";
import { postgresProbes, serviceProbes } from "../../doctor/services.ts";
import { messageOf } from "../../runtime/errors.ts";
import { progress, table } from "../output.ts";
import { program, show, stageHost } from "../stage.ts";

program
  .command("doctor")
  .description("check every connection, table, grant and setting, and say how to mend it")
  .action(async () => {
    const host = stageHost();
    const findings: (Finding & { check: string })[] = [];
    for (const { name, needs, fix, run } of [
      ...postgresProbes(host),
      ...clickHouseProbes(host),
      ...serviceProbes(host),
    ]) {
      if (needs && !findings.some(({ check, status }) => check === needs && status !== "fail")) continue;
      progress(`Checking: ${name}`);
      const finding = await run().catch((error) => fail(messageOf(error)));
      findings.push({ check: name, ...finding, fix: finding.status === "ok" ? undefined : (finding.fix ?? fix) });
    }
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
