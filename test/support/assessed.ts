// What `savings` says of the judge's log, worked out in memory.
import { assessmentOf } from "../../packages/assessment/assess.ts";
import { replayTrace } from "../../packages/assessment/warming/replayed.ts";
import { outlineBlocks } from "../../packages/cli/outline.ts";
import { savingsJson } from "../../packages/cli/savings.ts";
import { fixSettings } from "../../packages/settings/settings.ts";
import { findCache } from "../../packages/warming/replay/find-cache.ts";
import { withLongNames } from "../../packages/warming/settings.ts";
import type { Logged } from "../judge/cache.ts";
import { DAY } from "../judge/fleet.ts";
import { traceOf } from "./judged.ts";

const NO_PAYOFF = { days: [], total: null };
const NO_STAGE = {
  warming: { failures: [], passes: [], payoff: NO_PAYOFF, recentPayoff: NO_PAYOFF },
  scans: { failures: [], days: [], projects: [], batches: {}, unestimated: { reason: "No events were given." } },
};

/** Most of a replay's work is to learn the forecast, which happens with each selection. */
const settingsWith = (changes: object) =>
  fixSettings(withLongNames({ enabled: true, WARMING_ENABLED: true, SELECTION_TTL_SECONDS: DAY, ...changes })).settings;

/** An assessment of these findings, with its text and its JSON. */
export function assessed({ warming = {}, scans = {}, settings = settingsWith({}), kind = "files", now = new Date(0) }) {
  const subject = { kind, settings, assignments: [], leftOut: [] };
  const assessment = assessmentOf(
    subject,
    now,
    {
      ...NO_STAGE.warming,
      unestimated: warming.replayed ? undefined : { reason: "No query log was given." },
      ...warming,
    },
    { ...NO_STAGE.scans, ...scans },
  );
  const blocks = outlineBlocks(assessment.outline, () => ({ purpose: "To do so", command: "a command" }));
  return { ...assessment, text: blocks.filter(Boolean).flat().join("\n"), json: savingsJson(assessment) };
}

/** `stated` is the TTL that the profile gives. */
export async function assessedLog(log: Logged[], days: number, { stated = [], ...changes } = {}) {
  const [trace, settings] = [traceOf(log, days, stated), settingsWith(changes)];
  const now = new Date(trace.until * 1000);
  const replayed = await replayTrace({ trace, found: findCache(trace, settings) }, settings, { progress() {} }, now);
  return assessed({ warming: { replayed }, settings, now });
}
