// What a trace shows of the application's cache, by the rules that a stage applies to its own read.

import { SECOND } from "../../runtime/time.ts";
import { KIND } from "../demand/entries.ts";
import { lookbackStart } from "../demand/spans.ts";
import type { Trace } from "../demand/trace.ts";
import { isOfUser } from "../demand/trace.ts";
import { looksUncached } from "../lives/edge.ts";
import type { Computed } from "../lives/gaps.ts";
import { weighGaps } from "../lives/gaps.ts";
import type { Life, Lives } from "../lives/lives.ts";
import { livesOf } from "../lives/lives.ts";
import type { Observation } from "../lives/observation.ts";
import { conclude, noSigns, noteComputations, noteHits } from "../lives/observation.ts";
import type { WarmingSettings } from "../settings.ts";

/** What a stage has stored. Elsewhere there is neither. */
export interface KnownOfCache {
  stored?: Observation;
  /** The median life in the application's answers. */
  answered?: number | null;
}

/** With nothing stored to go on, it takes the whole trace. Otherwise it takes the lookback, as the stage does. */
export function findLives(
  trace: Trace,
  settings: WarmingSettings,
  { stored, answered = null }: KnownOfCache = {},
): Lives {
  const now = new Date(trace.until * SECOND);
  const from = stored ? lookbackStart(settings.DAYS, now) : 0;
  const signs = noSigns(trace.profile);
  for (const variant of trace.variants) {
    const rows = variant.rows.filter(([time]) => time >= from);
    const demand = rows.filter(isOfUser).length;
    const computations = rows
      .filter(([, kind]) => kind !== KIND.hit)
      .map(([time, kind, ms]): Computed => [kind === KIND.warm, time, time, ms]);
    noteHits(signs, rows.length - computations.length, demand);
    if (demand > 1) noteComputations(signs, variant.project_id, { ...variant, demand }, computations);
  }
  const lives = livesOf(trace.profile, settings, conclude(signs, now, stored), answered);
  const gaps = signs.entries.flatMap((entry) => [...entry.gaps.values()].flatMap(weighGaps));
  return looksUncached(gaps) && !lives.logs_hits && lives.usual.from !== "answer" ? withNoCache(lives) : lives;
}

/** FRESH_SECONDS still gives the life to rehearse. */
function withNoCache(lives: Lives): Lives {
  const uncached = (life: Life): Life => ({
    ...life,
    ...(life.from !== "setting" && { life_seconds: 0, from: "log" }),
    log_shows: 0,
    doubt: null,
  });
  return { ...lives, entries: lives.entries.map(uncached), usual: uncached(lives.usual) };
}
