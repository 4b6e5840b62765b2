import { deepStrictEqual } from "node:assert";
import { fork } from "node:child_process";
import { once } from "node:events";
import type { Service } from "../../packages/hosts/local/stack.ts";
import { startingAt } from "../support/shifted-clock.ts";
import type { World } from "../support/world.ts";

export interface Row {
  name: string;
  /** Baseline over ours, so more is better. Where there is no baseline, the limit stands in for it. */
  ratio: number | null;
  unit: string;
  ours: number;
  baseline: number | null;
  /** The least ratio that meets the target. */
  target?: number;
  note: string;
}

export const row = (
  name: string,
  unit: string,
  ours: number,
  baseline: number | null,
  target: number | undefined,
  note: string,
): Row => ({
  name,
  ratio: baseline && baseline / ours,
  unit,
  ours,
  baseline,
  target,
  note,
});

export async function timed<Result>(work: () => Promise<Result>) {
  const started = performance.now();
  const result = await work();
  return { result, ms: performance.now() - started };
}

export const median = (values: number[]) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] as number;

export async function medianMs(rounds: number, work: () => Promise<unknown>) {
  return median(await Array.fromAsync({ length: rounds }, async () => (await timed(work)).ms));
}

/** Runs both by turns, checks that they agree, and gives the median times. */
export async function race<Result>(rounds: number, ours: () => Promise<Result>, baseline: () => Promise<Result>) {
  const times: [number[], number[]] = [[], []];
  for (let round = 0; round < rounds; round++) {
    const [a, b] = [await timed(ours), await timed(baseline)];
    deepStrictEqual(a.result, b.result);
    times[0].push(a.ms);
    times[1].push(b.ms);
  }
  return times.map(median) as [ours: number, baseline: number];
}

/** What ClickHouse says that it read during `work`, over all statements. */
export async function reading<Result>(world: World, work: () => Promise<Result>) {
  world.calls.length = 0;
  world.userProfile = "wait_end_of_query=1";
  const result = await work();
  const sum = (key: "read_rows" | "read_bytes") =>
    world.reads().reduce((total, call) => total + Number(call.summary?.[key]), 0);
  return { result, rows: sum("read_rows"), bytes: sum("read_bytes") };
}

/** Runs a handler in a process of its own, as Lambda would. The memory is that process's peak. */
export async function runApart(world: World, file: string, event: object) {
  const started = performance.now();
  const child = fork(new URL("handler-process.ts", import.meta.url), [file, JSON.stringify(event)], {
    env: world.host.env,
    execArgv: startingAt(world.time),
    stdio: ["ignore", "ignore", "inherit", "ipc"],
  });
  const [outcome] = await Promise.race([once(child, "message"), once(child, "exit")]);
  if (!outcome?.megabytes) throw new Error(`${file} failed`);
  return { ...(outcome as { megabytes: number; cpuSeconds: number }), seconds: (performance.now() - started) / 1000 };
}

export const peakMemory = async (world: World, file: string, event: object) =>
  (await runApart(world, file, event)).megabytes;

/** From now on, tells the size in bytes of each call to a service and of its answer. */
export function watchSizes(world: World, onCall: (service: Service, request: number, answer: number) => void) {
  world.fault = async ({ service, body, pass }) => {
    const answer = await pass();
    const bytes = await answer.arrayBuffer();
    onCall(service, Buffer.byteLength(body), bytes.byteLength);
    return new Response(bytes, answer);
  };
}
