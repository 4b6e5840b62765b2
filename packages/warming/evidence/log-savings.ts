import type { Reader } from "../demand/reader.ts";
import type { WarmingSettings } from "../settings.ts";
import { funnelIfEmpty, measureCoverage } from "./coverage.ts";
import { type Funnel, traceFunnel } from "./funnel.ts";
import { lastLogged } from "./logged-requests.ts";
import { measureWarmingSavings, type SavingsQuestion, type WarmingSavings } from "./savings.ts";

/** The rehearsal of a log, or why it selects nothing. An export ends when it was made: warms after that could not be scored. */
export async function rehearseLog(
  reader: Reader,
  settings: WarmingSettings,
  { isExport, ...question }: SavingsQuestion & { isExport: boolean },
): Promise<{ until: Date; savings: WarmingSavings | null; funnel: Funnel | null }> {
  const until = (isExport && (await lastLogged(reader, question.until))) || question.until;
  const savings = await measureWarmingSavings(reader, settings, { ...question, until });
  if (!savings)
    return { until, savings: null, funnel: await traceFunnel(reader, settings, until, { days: question.days }) };
  if (savings.policies.some(({ warms }) => warms)) return { until, savings, funnel: null };
  const funnel = await funnelIfEmpty(reader, settings, await measureCoverage(reader, settings, until), until);
  return { until, savings, funnel: funnel ?? null };
}
