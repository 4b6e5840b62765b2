import { messageOf } from "../runtime/errors.ts";
import type { Host } from "../runtime/host.ts";
import { clickHouseProbes } from "./clickhouse.ts";
import type { Finding } from "./finding.ts";
import { fail } from "./finding.ts";
import { passProbes } from "./passes.ts";
import { postgresProbes } from "./postgres.ts";
import { queryLogProbes } from "./query-log.ts";
import { serviceProbes } from "./services.ts";

/** Runs each probe in turn, but not one that needs a probe which has failed. */
export async function examine(host: Host, onProbe: (name: string) => void): Promise<(Finding & { check: string })[]> {
  const findings: (Finding & { check: string })[] = [];
  for (const { name, needs, fix, run } of [
    ...postgresProbes(host),
    ...clickHouseProbes(host),
    ...queryLogProbes(host),
    ...serviceProbes(host),
    ...passProbes(host),
  ]) {
    if (needs && !findings.some(({ check, status }) => check === needs && status !== "fail")) continue;
    onProbe(name);
    const finding = await run().catch((error) => fail(messageOf(error)));
    findings.push({ check: name, ...finding, fix: finding.status === "ok" ? undefined : (finding.fix ?? fix) });
  }
  return findings;
}
