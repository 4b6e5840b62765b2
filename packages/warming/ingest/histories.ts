// Entries as the forecast takes them.

import type { VariantHistory } from "../forecast/history.ts";
import { noteComputed, noteRequest, noteWarm } from "../forecast/history.ts";
import type { Entry } from "./demand.ts";
import { isOfUser, KIND } from "./demand.ts";

/** When users asked for any of these. */
export function askedTimes(queries: { entries: Entry[] }[]): number[] {
  const times: number[] = [];
  for (const { entries } of queries)
    for (const entry of entries) if (isOfUser(entry)) times.push(entry.first, entry.last);
  const asked: number[] = [];
  for (const time of Uint32Array.from(times).sort()) noteRequest(asked, time);
  return asked;
}

export function historyOf(entries: Entry[]): VariantHistory {
  const history: VariantHistory = { asked: askedTimes([{ entries }]), warmed: [], computed: [] };
  for (const { kind, last, ms } of entries.toSorted((a, b) => a.last - b.last)) {
    if (kind === KIND.warm) noteWarm(history, last);
    if (kind !== KIND.hit) noteComputed(history, last, ms);
  }
  return history;
}
