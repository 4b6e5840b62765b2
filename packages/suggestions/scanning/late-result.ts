import sql from "sql-template-tag";
import { InputError, messageOf } from "../../runtime/errors.ts";
import { publishRuns } from "../outcomes/outbox.ts";
import { costIn, judgeAnswer, whyNoBatch } from "./batch.ts";
import type { Scanner } from "./scanner.ts";
import { expireScans, finishScan, noteAnswer, scanCredential } from "./scans.ts";

/**
 * Ends a scan with the batch or the error that its agent has posted. Its cost counts even if the rest is refused.
 * Gives the number of suggestions stored.
 */
export async function takeLateResult(
  { host, db, publish }: Omit<Scanner, "study">,
  id: string,
  answer: { error?: unknown },
): Promise<number> {
  const isKnown = Boolean(await scanCredential(db, id));
  const [judged, cost_usd] = [judgeAnswer(answer), costIn(answer)];
  if (!judged) {
    if (isKnown && cost_usd !== undefined) await noteAnswer(host, db, id, cost_usd);
    throw new InputError(whyNoBatch(answer));
  }
  if (!isKnown) throw new InputError("There is no such scan.", 404);
  const result = { ...judged, cost_usd };
  const taken = await finishScan(host, db, id, result);
  if (!taken) await expireScans(host, db, sql`id = ${id}`);
  await publishRuns(db, publish, sql`id = ${id}`).catch((error) =>
    host.log("warn", "event left for the sweep to publish", { scan: id, error: messageOf(error) }),
  );
  if (!taken)
    throw new InputError(
      "The scan has its outcome already, or its deadline has passed. The batch was not stored, but its cost counts.",
      409,
    );
  if ("items" in result) return result.items.length;
  if (!answer.error) throw new InputError(result.failure, 422);
  return 0;
}
