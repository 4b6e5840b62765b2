import sql from "sql-template-tag";
import { messageOf, ServiceError } from "../../runtime/errors.ts";
import type { Delivery } from "../../runtime/handlers.ts";
import type { Host } from "../../runtime/host.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { plus, SECOND } from "../../runtime/time.ts";
import type { Publish } from "../../runtime/transport.ts";
import { publishRuns } from "../outcomes/outbox.ts";
import { runsOf } from "../outcomes/runs.ts";
import type { ScanSettings } from "../settings.ts";
import { readScanSettings } from "../settings.ts";
import type { ScanResult } from "./batch.ts";
import { keepTrying } from "./keep-trying.ts";
import { awaitLateResult, claimScan, expireScans, finishScan, releaseScan, type Scan } from "./scans.ts";

/** Studies one project. "later" means that the result will come through the API. A throw asks for a retry. */
export type Study = (scan: Scan, settings: ScanSettings) => Promise<ScanResult | "later">;

export interface Scanner {
  host: Host;
  db: Postgres;
  publish: Publish;
  study: Study;
  /** False if `study` is the built-in rules, which cost nothing. */
  hasAgent: boolean;
}

/** An invocation stops trying to store an answer this long before its timeout, so that it can hand its message back to SQS. */
const TIME_TO_HAND_BACK = 5 * SECOND;

/** One message of the scan queue. */
export async function runScan(scanner: Scanner, id: string, delivery: Delivery): Promise<void> {
  const { host, db, publish, hasAgent } = scanner;
  const settings = await readScanSettings(db);
  const callEndsAt = plus(host.now(), delivery.remainingMs() - TIME_TO_HAND_BACK);
  const scan = await claimScan(db, id, settings, { now: host.now(), callEndsAt, hasAgent });
  if (scan) await studyAndStore(scanner, scan, settings, { callEndsAt, isLast: delivery.isLast });
  else await expireScans(host, db, sql`id = ${id}`);
  await publishRuns(db, publish, runsOf(id));
}

/** If the answer cannot be stored by `callEndsAt`, this throws, and the next delivery asks the agent again. */
async function studyAndStore(
  { host, db, publish, study }: Scanner,
  scan: Scan,
  settings: ScanSettings,
  { callEndsAt, isLast }: { callEndsAt: Date; isLast: boolean },
): Promise<void> {
  const { id } = scan;
  const store = (work: () => Promise<unknown>): Promise<unknown> => keepTrying(host, callEndsAt, work);

  async function askForRetry(error: unknown, cost_usd?: ScanResult["cost_usd"]): Promise<never> {
    if (isLast) {
      await store(() => finishScan(host, db, id, { failure: messageOf(error), kind: "retry", cost_usd }));
      await publishRuns(db, publish, runsOf(id));
    } else await store(() => releaseScan(host, db, id, cost_usd));
    throw error;
  }

  const result = await study(scan, settings).catch((error) => askForRetry(error));
  if (result === "later") await store(() => awaitLateResult(db, id));
  else if ("failure" in result && result.kind === "retry")
    await askForRetry(new ServiceError("The agent", result.failure), result.cost_usd);
  else await store(() => finishScan(host, db, id, result));
}
