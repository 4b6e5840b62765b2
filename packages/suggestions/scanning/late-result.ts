import { InputError, messageOf } from "../../runtime/errors.ts";
import type { Host } from "../../runtime/host.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { plus, SECOND } from "../../runtime/time.ts";
import { publishRuns } from "../outcomes/outbox.ts";
import { runsOf } from "../outcomes/runs.ts";
import { costIn, type DroppedItem, judgeAnswer, noValidItem, whyNoBatch } from "./batch.ts";
import { keepTrying } from "./keep-trying.ts";
import type { Scanner } from "./scanner.ts";
import { answerNoted, finishScan, scanCredential } from "./scans.ts";

/** Both the check of its token and the storing of a late result may wait this long for Postgres, within the API's 30 s. */
const PATIENCE = 10 * SECOND;

/** The credential that is good for this scan's result alone, or undefined if there is no such scan. */
export function resultCredential(host: Host, db: Postgres, id: string): Promise<string | undefined> {
  return keepTrying(host, plus(host.now(), PATIENCE), () => scanCredential(db, id));
}

interface Receipt {
  suggestion_count: number;
  dropped: DroppedItem[];
}

/** Ends a scan with the batch or the error that its agent has posted. Its cost counts even if the rest is refused. */
export async function takeLateResult(
  { host, db, publish }: Pick<Scanner, "host" | "db" | "publish">,
  id: string,
  answer: { error?: unknown },
): Promise<Receipt> {
  const until = plus(host.now(), PATIENCE);
  const isKnown = Boolean(await resultCredential(host, db, id));
  const [judged, cost_usd] = [judgeAnswer(answer), costIn(answer)];
  if (!judged) {
    if (isKnown && cost_usd !== undefined) await keepTrying(host, until, () => db.run(answerNoted(host, id, cost_usd)));
    throw new InputError(whyNoBatch(answer));
  }
  if (!isKnown) throw new InputError("There is no such scan.", 404);
  const result = { ...judged, cost_usd };
  const taken = await keepTrying(host, until, () => finishScan(host, db, id, result));
  await publishRuns(db, publish, runsOf(id)).catch((error) =>
    host.log("warn", "could not publish the event; the next tick will", { scan: id, error: messageOf(error) }),
  );
  if (!taken)
    throw new InputError(
      "The scan has its outcome already, or a later scan of its project has started. This result was not stored, but its cost counts.",
      409,
    );
  if ("items" in result) return { suggestion_count: result.items.length, dropped: result.dropped };
  if (result.dropped) throw new InputError(noValidItem(result.dropped), 422);
  return { suggestion_count: 0, dropped: [] };
}
