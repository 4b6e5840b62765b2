// The selection, as the commands fetch it and print it.
import { timeLeft } from "../local/functions.ts";
import type { Host } from "../runtime/host.ts";
import { parseExactly } from "../runtime/json.ts";
import { counted, when } from "../runtime/words.ts";
import type { Settings } from "../settings/settings.ts";
import type { Pass } from "../warming/passes/passes.ts";
import { connectSelecting, type Selection, useSelection } from "../warming/selection/selection.ts";
import type { Shape } from "../warming/selection/shape.ts";
import { type Block, progress, table } from "./output.ts";

const SHOWN = 50;

export type WholeSelection = Omit<Selection, "shapes"> & { shapes: Shape[] };

/** In rank order. */
export function fetchSelection(host: Host, settings: Settings, refresh = false): Promise<WholeSelection> {
  progress("Selecting the queries to warm");
  const wanted = { settings, refresh, asOf: host.now(), remainingMs: timeLeft("selector") };
  return useSelection(connectSelecting(host), wanted, async (selection) => ({
    ...selection,
    shapes: (await Array.fromAsync(selection.shapes)).sort((a, b) => a.rank - b.rank),
  }));
}

export function selectionJson(shapes: Shape[]): object[] {
  return shapes.map(({ project_id, demand, query }) => ({ project_id, demand, query: parseExactly(query) }));
}

export function abridged(query: string): string {
  return query.length > 80 ? `${query.slice(0, 79).toWellFormed()}…` : query;
}

export function describeSelection({ shapes, source, selected_at }: WholeSelection, settings: Settings): Block[] {
  const { WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT: minimum, WEB_ANALYTICS_WARMING_DAYS: days } = settings;
  if (!shapes.length)
    return [`Nothing to warm: no tagged query ran ${counted(minimum, "time")} in the last ${counted(days, "day")}.`];
  const projects = counted(new Set(shapes.map((shape) => shape.project_id)).size, "project");
  const from = source === "scan" ? "" : `, cached at ${when(selected_at)}`;
  return [
    table(
      ["project", "demand", "query to warm"],
      shapes.slice(0, SHOWN).map((shape) => [shape.project_id, shape.demand, abridged(shape.query)]),
    ),
    `${counted(shapes.length, "shape")} of ${projects} selected${from}.${shapes.length > SHOWN ? ` These are the top ${SHOWN}; --json has all.` : ""}`,
  ];
}

export function describePass(pass: Pass): string {
  const outcomes = (["warmed", "already_fresh", "failed", "backed_off", "project_gone", "dropped", "pending"] as const)
    .filter((outcome) => pass[outcome] || outcome === "warmed")
    .map((outcome) => `${pass[outcome].toLocaleString("en-US")} ${outcome.replace("_", " ")}`);
  const size = pass.shapes === null ? "not fully sent" : counted(pass.shapes, "shape");
  return `${when(pass.started_at)}, ${size}: ${outcomes.join(", ")}${pass.stopped ? `. Stopped: ${pass.stopped}` : ""}`;
}
