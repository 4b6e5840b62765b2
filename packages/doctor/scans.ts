// Whether scans can be made, and whether the latest ones have worked.

import { counted, when } from "../presentation/words.ts";
import type { Host } from "../runtime/host.ts";
import { connectPostgres } from "../runtime/postgres.ts";
import { readLatestScans } from "../suggestions/evidence/latest-scans.ts";
import { connectAgent } from "../suggestions/scanning/agent.ts";
import { readScanSettings } from "../suggestions/settings.ts";
import { type Finding, fail, ok } from "./finding.ts";

/** An agent may fail on one project's data. If it fails this often in a row, the fault is unlikely to be a project's. */
const LATEST_SCANS = 5;

export async function checkScanner(host: Host): Promise<Finding> {
  if (host.env.SCAN_URL) connectAgent(host);
  const db = connectPostgres(host.env);
  const latest = (await readScanSettings(db)).enabled ? await readLatestScans(db, LATEST_SCANS) : [];
  const [last] = latest;
  if (last && latest.every(({ status }) => status === "failed"))
    return fail(
      `${latest.length > 1 ? `the last ${counted(latest.length, "scan")} all` : "the only scan so far"} failed, most recently at ${when(last.finished_at)}: ${last.error}`,
      "Fix the cause, and try one project with `forerunner scan ID`. If the agent was down, `forerunner replay` tries its scans again.",
    );
  return ok(host.env.SCAN_URL ? "your agent (configured; not called)" : "built in");
}
