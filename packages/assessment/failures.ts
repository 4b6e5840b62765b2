// What `doctor` finds wrong with a stage's passes and scans. These checks read only Postgres, so they are quick.

import { type Finding, fail } from "../doctor/finding.ts";
import { checkLastPass, checkMisses } from "../doctor/passes.ts";
import { checkScanner } from "../doctor/scans.ts";
import { capitalized } from "../presentation/words.ts";
import { ConfigError } from "../runtime/errors.ts";
import type { Host } from "../runtime/host.ts";
import type { Topic } from "./outline.ts";
import { those } from "./outline.ts";

async function unlessOk(title: string, check: Promise<Finding>): Promise<Topic | false> {
  const { status, detail, fix } = await check.catch((error) => {
    if (!(error instanceof ConfigError)) throw error;
    return fail(error.message);
  });
  return status !== "ok" && { title, finding: capitalized(detail).replace(/\.?$/, "."), notes: those(fix) };
}

export async function readWarmingFailures(host: Host): Promise<Topic[]> {
  return those(await unlessOk("Warms", checkLastPass(host)), await unlessOk("Missed warms", checkMisses(host)));
}

export async function readScanFailures(host: Host): Promise<Topic[]> {
  return those(await unlessOk("Scans", checkScanner(host)));
}
