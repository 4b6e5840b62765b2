import sql from "sql-template-tag";
import type { Publish } from "../../runtime/bus.ts";
import { messageOf, ServiceError } from "../../runtime/errors.ts";
import type { Delivery } from "../../runtime/handlers.ts";
import type { Host } from "../../runtime/host.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { publishRuns } from "../outcomes/outbox.ts";
import type { ScanSettings } from "../settings.ts";
import { readScanSettings } from "../settings.ts";
import type { ScanResult } from "./batch.ts";
import { claimScan, expireScans, failScans, finishScan, noteAnswer, releaseScan, type Scan } from "./scans.ts";

/** Studies one project. "later" means that the result will come through the API. A throw asks for a retry. */
export type Study = (scan: Scan, settings: ScanSettings) => Promise<ScanResult | "later">;

export interface Scanner {
  host: Host;
  db: Postgres;
  publish: Publish;
  study: Study;
}

/** One message of the scan queue. */
export async function runScan({ host, db, publish, study }: Scanner, id: string, delivery: Delivery): Promise<void> {
  const settings = await readScanSettings(db);
  const scan = await claimScan(db, id, settings, host.now());
  if (scan) {
    const retry = async (error: unknown, cost?: ScanResult["cost_usd"]): Promise<never> => {
      await noteAnswer(host, db, id, cost);
      if (!delivery.isLast) await releaseScan(db, id);
      else if (await failScans(host, db, sql`id = ${id}`, messageOf(error)))
        await publishRuns(db, publish, sql`id = ${id}`);
      throw error;
    };
    const result = await study(scan, settings).catch((error) => retry(error));
    if (result !== "later" && "failure" in result && result.kind === "retry")
      await retry(new ServiceError("The agent", result.failure), result.cost_usd);
    // The result has been paid for, and a redelivery would not get it back: storing it is worth a second try.
    if (result !== "later") await finishScan(host, db, id, result).catch(() => finishScan(host, db, id, result));
  } else {
    await expireScans(host, db, sql`id = ${id}`);
  }
  await publishRuns(db, publish, sql`id = ${id}`);
}
