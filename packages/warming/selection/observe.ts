// For commands that judge a log: the lives that a selection made now would find. Nothing is stored.

import type { Postgres } from "../../runtime/postgres.ts";
import type { Reader } from "../demand/reader.ts";
import { looksUncached } from "../lives/edge.ts";
import { weighGaps } from "../lives/gaps.ts";
import type { Observation } from "../lives/observation.ts";
import { conclude, noSigns, readObservation } from "../lives/observation.ts";
import type { WarmingSettings } from "../settings.ts";
import { chooseShapes } from "./choose.ts";

/** With nothing stored to go on, it reads `days` of the log. Otherwise it reads the lookback, as the stage does. */
export async function observeCache(
  reader: Reader,
  db: Postgres,
  settings: WarmingSettings,
  { now, days, seconds }: { now: Date; days: number; seconds: number },
): Promise<Observation & { looksUncached: boolean }> {
  const stored = await readObservation(db);
  const over = stored ? settings : { ...settings, DAYS: days };
  const signs = noSigns(reader.profile);
  for await (const _ of chooseShapes(reader, over, now, seconds, { sample: [], signs }));
  const gaps = signs.entries.flatMap((entry) => [...entry.gaps.values()].flatMap(weighGaps));
  return { ...conclude(signs, now, stored), looksUncached: looksUncached(gaps) };
}
