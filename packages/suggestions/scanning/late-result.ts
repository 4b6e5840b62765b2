import sql from "sql-template-tag";
import { InputError, messageOf } from "../../runtime/errors.ts";
import { publishRuns } from "../outcomes/outbox.ts";
import type { OfferedBatch } from "./batch.ts";
import { costIn, judgeBatch } from "./batch.ts";
import type { Scanner } from "./scanner.ts";
import { expireScans, finishScan, scanCredential } from "./scans.ts";

/** Ends a scan with the batch that its agent has posted. Gives the number of suggestions stored. */
export async function takeLateResult(
  { host, db, publish }: Omit<Scanner, "study">,
  id: string,
  batch: OfferedBatch,
): Promise<number> {
  if (!(await scanCredential(db, id))) throw new InputError("There is no such scan.", 404);
  const result = { ...judgeBatch(batch), cost_usd: costIn(batch) };
  const taken = await finishScan(host, db, id, result);
  if (!taken) await expireScans(host, db, sql`id = ${id}`);
  await publishRuns(db, publish, sql`id = ${id}`).catch((error) =>
    host.log("warn", "event left for the sweep to publish", { scan: id, error: messageOf(error) }),
  );
  if (!taken) throw new InputError("The scan has its outcome already, or its claim has expired.", 409);
  if ("failure" in result) throw new InputError(result.failure, 422);
  return result.items.length;
}
