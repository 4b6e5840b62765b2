// What `doctor` finds wrong with a stage's passes and scans. These checks read only Postgres, so they are quick.

import type { Finding } from "../doctor/finding.ts";
import { checkLastPass, checkMisses } from "../doctor/passes.ts";
import { checkScanner } from "../doctor/scans.ts";
import { capitalized } from "../presentation/words.ts";
import type { Host } from "../runtime/host.ts";
import type { Topic } from "./outline.ts";
import { those } from "./outline.ts";

function unlessOk(title: string, { status, detail, fix }: Finding): Topic | false {
  return status !== "ok" && { title, finding: capitalized(detail).replace(/\.?$/, "."), notes: those(fix) };
}

export async function readWarmingFailures(host: Host): Promise<Topic[]> {
  return those(unlessOk("Warms", await checkLastPass(host)), unlessOk("Missed warms", await checkMisses(host)));
}

export async function readScanFailures(host: Host): Promise<Topic[]> {
  return those(unlessOk("Scans", await checkScanner(host)));
}
