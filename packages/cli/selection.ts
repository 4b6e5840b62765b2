// The selection and the passes, as the commands fetch and print them.

import { funnelTable } from "../assessment/tables.ts";
import { counted, duration, percent, when } from "../presentation/words.ts";
import { parseExactly } from "../runtime/json.ts";
import type { Settings } from "../settings/settings.ts";
import type { Profile } from "../warming/application/profile.ts";
import { describeTtls } from "../warming/forecast/ttl/describe.ts";
import type { FlawCounts } from "../warming/ingest/flaws.ts";
import { describeFlaws } from "../warming/ingest/flaws.ts";
import type { Funnel } from "../warming/ingest/funnel.ts";
import { funnelNotes, traceFunnel } from "../warming/ingest/funnel.ts";
import { openReader } from "../warming/ingest/reader.ts";
import type { Outcome, Pass, RequestTotals } from "../warming/payoff/totals.ts";
import { OUTCOMES } from "../warming/payoff/totals.ts";
import type { Selecting } from "../warming/select/make-selection.ts";
import type { Selection } from "../warming/select/selection.ts";
import { listSelection } from "../warming/select/selection.ts";
import type { ListedShape } from "../warming/select/shape.ts";
import type { Preview } from "../warming/send/listing.ts";
import { abridged } from "./abridge.ts";
import type { Cli } from "./cli.ts";
import type { Block } from "./output.ts";
import { table } from "./output.ts";

const SHOWN = 50;

export interface WholeSelection {
  source: Selection["source"];
  selected_at: string;
  entries: ListedShape[];
  /** Logged requests that cannot be warmed, by cause. */
  unusable: FlawCounts;
  /** Where the log's rows went, if nothing was selected. */
  funnel?: Funnel;
}

export async function fetchSelection(
  { progress }: Cli,
  selecting: Selecting,
  settings: Settings,
  refresh = false,
): Promise<WholeSelection> {
  progress("Selecting the queries to warm");
  const { host } = selecting;
  const { source, manifest, entries } = await listSelection(selecting, {
    settings,
    refresh,
    asOf: host.now(),
    remainingMs: () => Infinity,
    progress,
  });
  const selection = { source, selected_at: manifest.selected_at, entries, unusable: manifest.flaws };
  if (entries.length) return selection;
  progress("Finding out why nothing was selected");
  return {
    ...selection,
    funnel: await traceFunnel(await openReader(selecting.log, selecting.db, settings), settings, host.now()),
  };
}

export function selectionJson(entries: ListedShape[]): object[] {
  return entries.map(({ project_id, demand, query }) => ({ project_id, demand, query: parseExactly(query) }));
}

export function describeFunnel(funnel: Funnel): Block[] {
  return [table(...funnelTable(funnel)), ...funnelNotes(funnel)];
}

export function describeSelection(
  { entries, source, selected_at, unusable, funnel }: WholeSelection,
  settings: Settings,
): Block[] {
  const { MIN_QUERY_COUNT: minimum, DAYS: days } = settings;
  const from = source === "scan" ? "" : `, cached at ${when(selected_at)}`;
  if (funnel) {
    const stale = from && ` That selection was cached at ${when(selected_at)}; --refresh makes a new one.`;
    return [
      `Nothing to warm: no tagged query ran ${counted(minimum, "time")} in the last ${counted(days, "day")}.${stale}`,
      ...describeFunnel(funnel),
      ...describeFlaws(unusable),
    ];
  }
  const shown = entries.slice(0, SHOWN);
  const queries = abridged(shown.map(({ query }) => query));
  const projects = counted(new Set(entries.map((entry) => entry.project_id)).size, "project");
  return [
    table(
      ["project", "demand", "query to warm"],
      shown.map((entry, index) => [entry.project_id, entry.demand, queries[index]]),
    ),
    `${counted(entries.length, "shape")} of ${projects} selected${from}.${entries.length > SHOWN ? ` These are the top ${SHOWN}; --json has all.` : ""}`,
    ...describeFlaws(unusable),
  ];
}

function describeOutcomes(totals: Partial<Record<Outcome | "dropped" | "pending", number | null>>): string {
  return ([...OUTCOMES, "dropped", "pending"] as const)
    .filter((outcome) => totals[outcome] || outcome === "warmed")
    .map((outcome) => `${totals[outcome]?.toLocaleString("en-US")} ${outcome.replace("_", " ")}`)
    .join(", ");
}

export function describeRequest(request: RequestTotals): string {
  const state = request.pending === null ? "queued" : describeOutcomes(request);
  return `Request ${request.id} for project ${request.project_id}: ${state}.`;
}

export function describePass(pass: Pass): string {
  const size = pass.shapes === null ? "not planned" : counted(pass.shapes, "warm");
  const throttled = pass.throttled ? `; throttled ${counted(pass.throttled, "time")}` : "";
  return `${when(pass.started_at)}, ${size}: ${describeOutcomes(pass)}; ${duration(pass.spent_ms)} spent${throttled}${pass.stopped ? `. Stopped: ${pass.stopped}` : ""}`;
}

/** Only `warm.done` takes an answer that has no flag at `warm.cached`. */
export function aboutWarmed({ warmed, already_fresh }: Pass, { warm }: Profile): string | undefined {
  if (!warmed || already_fresh || !warm?.done) return undefined;
  return 'An answer that does not say whether it came from the cache counts as "warmed", so some of those may have been fresh already. To tell them apart, give the profile `warm.cached`, and have every answer set it.';
}

export function describePreview({ warms, over_budget, ttls }: Preview): Block[] {
  const shown = warms.slice(0, SHOWN);
  const queries = abridged(shown.map(({ query }) => query));
  const sentences = [
    warms.length
      ? `${counted(warms.length, "warm")} due, for about ${duration(warms.reduce((sum, warm) => sum + warm.cost_ms, 0))} of query time.`
      : !over_budget && "Nothing is due. `forerunner explain ID` says why not, and when it will be.",
    warms.length > SHOWN && `These are the first ${SHOWN}; --json has all.`,
    over_budget && `${counted(over_budget, "due warm")} would not fit in the pass's limits.`,
  ];
  return [
    warms.length > 0 &&
      table(
        ["project", "chance", "cost", "forced", "query"],
        shown.map((warm, index) => [
          warm.project_id,
          percent(warm.chance),
          duration(warm.cost_ms),
          warm.force ? "yes" : null,
          queries[index],
        ]),
      ),
    sentences.filter(Boolean).join(" "),
    describeTtls(ttls),
  ];
}
