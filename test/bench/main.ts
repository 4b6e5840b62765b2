// usage: npm run bench -- [--json] [NAME…]

import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { parseArgs } from "node:util";
import pMap from "p-map";
import { createOutput, table } from "../../packages/cli/output.ts";
import { duration } from "../../packages/presentation/words.ts";
import { startWorld } from "../support/world.ts";
import { activity } from "./activity.ts";
import { alternatives } from "./alternatives.ts";
import { asked } from "./asked.ts";
import { backtest } from "./backtest.ts";
import { bundles } from "./bundles.ts";
import { claims } from "./claims.ts";
import { importing } from "./importing.ts";
import { lasting } from "./lasting.ts";
import { loads } from "./loads.ts";
import type { Row } from "./measure.ts";
import { missed } from "./missed.ts";
import { answers, pass } from "./pass.ts";
import { planning } from "./planning.ts";
import { reads } from "./reads.ts";
import { forecast, savings } from "./savings.ts";
import { scale, scaleAllDue, scaleWithDates } from "./scale.ts";
import { selection, selectionWithDates } from "./selection.ts";
import { serve, serveTroubles } from "./serve.ts";
import { studies } from "./studies.ts";
import { tick } from "./tick.ts";

/** These count bytes, shares and losses, which other work cannot change, so two of them run at a time. */
const COUNTING = {
  lasting,
  alternatives,
  "serve-troubles": serveTroubles,
  reads,
  claims,
  missed,
  loads,
  forecast,
};

/** These take times, or make reads that have only seconds, so each runs alone. */
const TIMED = {
  activity,
  tick,
  selection,
  "selection-dates": selectionWithDates,
  planning,
  importing,
  backtest,
  pass,
  scale,
  "scale-dates": scaleWithDates,
  "scale-all-due": scaleAllDue,
  answers,
  serve,
  asked,
  savings,
  bundles,
  studies,
};

const { print, printJson, progress } = createOutput(process);
const BENCHMARKS = { ...COUNTING, ...TIMED };
const { values, positionals } = parseArgs({ options: { json: { type: "boolean" } }, allowPositionals: true });
const unknown = positionals.find((name) => !(name in BENCHMARKS));
if (unknown) throw new Error(`There is no benchmark "${unknown}". They are ${Object.keys(BENCHMARKS).join(", ")}.`);

const figure = (value: number | null) =>
  value === null ? null : value < 100 ? value.toFixed(value < 2 ? 2 : 1) : Math.round(value);
const verdict = ({ ratio, target }: Row) =>
  target === undefined ? "" : `${ratio >= target ? "met" : "MISSED"} (${target})`;

/** Prints a benchmark's figures as soon as it has them, since a whole run takes hours. JSON comes at the end, in one piece. */
function shown(rows: Row[]): Row[] {
  const cells = rows.map((row) => [
    row.name,
    figure(row.ours),
    figure(row.baseline),
    row.unit,
    figure(row.ratio),
    verdict(row),
    row.note,
  ]);
  if (!values.json) print([table(["work", "ours", "baseline or limit", "unit", "ratio", "target", "note"], cells)]);
  return rows;
}

async function measureHere(name: string): Promise<Row[]> {
  progress(`Measuring ${name}`);
  const world = await startWorld();
  return shown(await BENCHMARKS[name](world).finally(world.close));
}

/**
 * In a process of its own, since the embedded ClickHouse keeps much of the memory that it has once used. If it fails, the
 * others' figures are still printed, and the run ends with an error.
 */
async function measureApart(name: string): Promise<Row[]> {
  const started = performance.now();
  const child = spawn(process.execPath, [import.meta.filename, "--json", name], {
    stdio: ["ignore", "pipe", "inherit"],
    env: { ...process.env, BENCHMARK_NUMBER: String(Object.keys(COUNTING).indexOf(name) + 1) },
  });
  const [stdout, [status, signal]] = await Promise.all([text(child.stdout), once(child, "exit")]);
  progress(`${name} took ${duration(performance.now() - started)}`);
  if (status === 0) return shown(JSON.parse(stdout));
  console.error(`The benchmark "${name}" ${signal ? `was ended by ${signal}` : "failed"}, and has no figures.`);
  process.exitCode = 1;
  return [];
}

async function measureAll(names: string[]): Promise<Row[]> {
  const { counting = [], timed = [] } = Object.groupBy(names, (name) => (name in COUNTING ? "counting" : "timed"));
  const counted = await pMap(counting, measureApart, { concurrency: 2 });
  return [...counted, ...(await Array.fromAsync(timed, measureApart))].flat();
}

const names = positionals.length ? positionals : Object.keys(BENCHMARKS);
const rows = names.length === 1 ? await measureHere(names[0]) : await measureAll(names);

if (values.json) printJson(rows);
process.stdout.write("", () => process.exit());
