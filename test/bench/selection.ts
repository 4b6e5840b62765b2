// The time of an hour's ingest and a selection from the store, against one statement over the log.
// Both cover two days, and must give the same shapes. The baseline is the statement that PostHog had before its pull request
// 73493: it has no PREWHERE, and hashes each row's SQL. Neither time includes training the forecast or writing to Redis.
import { deepStrictEqual } from "node:assert";
import { DAY, DAY_SECONDS, HOUR, MINUTE } from "../../packages/runtime/time.ts";
import { catchUp, connectIngesting } from "../../packages/warming/ingest/ingest.ts";
import { lookbackStart } from "../../packages/warming/ingest/spans.ts";
import { range } from "../support/random.ts";
import type { World } from "../support/world.ts";
import { busyLog, DATED } from "./busy-log.ts";
import { median, reading, row, timed } from "./measure.ts";
import { selectFromLog, selectFromStore, withSqlText } from "./two-selections.ts";

const DAYS = 2;
const ROUNDS = 5;

async function selectionAmong(world: World, name: string, queries: number, { withDates = false, target = undefined }) {
  await world.reset();
  world.configure(withDates ? DATED : {});
  await world.set({ WEB_ANALYTICS_WARMING_DAYS: DAYS });
  // Within a slice, as the hourly ingest is. The next one must then read that slice again.
  world.advance(5 * MINUTE);
  const from = () => lookbackStart(DAYS, world.time);
  const writeLog = busyLog(world, from() * 1000, { everyMs: (DAYS * DAY) / queries, sqlBytes: 4000, withDates });
  await writeLog();
  await world.clickhouse("OPTIMIZE TABLE query_log FINAL");
  const logRows = await world.clickhouse("SELECT count() FROM query_log");

  /** With the search for late rows that comes before each selection. */
  async function ingestAndSelect() {
    await catchUp(connectIngesting(world.host), { from: from(), lateSeconds: DAY_SECONDS, remainingMs: () => HOUR });
    return selectFromStore(world);
  }
  async function runBoth() {
    const ours = await timed(() => reading(world, ingestAndSelect));
    const baseline = await timed(() => reading(world, () => selectFromLog(world, withSqlText)));
    deepStrictEqual(ours.result.result, baseline.result.result);
    return { ours, baseline };
  }

  const first = await runBoth();
  const rounds = await Array.fromAsync(range(ROUNDS), async () => {
    world.advance(HOUR);
    await writeLog();
    return runBoth();
  });
  const ms = (side: "ours" | "baseline") => median(rounds.map((round) => round[side].ms));
  const megabytes = (side: "ours" | "baseline") => median(rounds.map((round) => round[side].result.bytes)) / 1e6;
  const note = `${logRows} log rows; the same ${first.ours.result.result.length} shapes`;
  return [
    row(name, "ms", ms("ours"), ms("baseline"), target, note),
    row(`${name}: bytes`, "MB read", megabytes("ours"), megabytes("baseline"), undefined, "the same runs"),
    row(`${name}: first fill`, "ms", first.ours.ms, ms("baseline"), undefined, "from an empty store, once"),
  ];
}

export const smallSelection = (world: World) => selectionAmong(world, "selection, a tenth of the size", 100_000, {});

export async function selection(world: World) {
  return [...(await selectionAmong(world, "selection", 1_000_000, { target: 5 })), ...(await smallSelection(world))];
}

export const selectionWithDates = (world: World) =>
  selectionAmong(world, "selection, a tenth of the size, with dates", 100_000, { withDates: true });
