// Reads into the store what it lacks of the log. Counting a slice's rows needs only the log's two smallest columns. So each
// slice that may still gain rows is counted, and only one whose count has changed is read again.

import * as z from "zod";
import { messageOf } from "../../runtime/errors.ts";
import type { Host } from "../../runtime/host.ts";
import { wholeNumber } from "../../runtime/json.ts";
import { DAY_SECONDS, epochSeconds, MINUTE, SECOND } from "../../runtime/time.ts";
import type { TextRow } from "./answer.ts";
import { byProject, byText, flawsAmong, streamTexts, textRow } from "./answer.ts";
import type { FlawCounts } from "./flaws.ts";
import { mergeFlaws } from "./flaws.ts";
import { limitsInForce } from "./limits.ts";
import type { QueryLog } from "./query-log.ts";
import { connectQueryLog, LOG_READ_SETTINGS, MAX_READ_SECONDS } from "./query-log.ts";
import type { Reader } from "./reader.ts";
import { openReader } from "./reader.ts";
import { loggedIn, loggedQueries } from "./requests.ts";
import type { ReadSlice } from "./slices.ts";
import { forgetSlicesAfter, isComplete, markSlices, readSlices, SEAL_SECONDS } from "./slices.ts";
import type { Span } from "./spans.ts";
import { SLICE, sliceOf, slicesIn, spansOf } from "./spans.ts";
import type { DemandStore } from "./store.ts";
import { connectStore } from "./store.ts";
import { storeDemand, WRITE_BYTES } from "./write.ts";

/** One statement reads up to this many of the log's rows, or one slice. That takes seconds, so a killed ingest loses little. */
const STEP_ROWS = 2_000_000;

export interface Ingesting {
  host: Host;
  log: QueryLog;
  store: DemandStore;
}

export function connectIngesting(host: Host): Ingesting {
  return { host, log: connectQueryLog(host.env), store: connectStore(host.env) };
}

export interface CatchUp {
  from: number;
  /** Rows that reached the log up to this many seconds late are looked for. */
  lateSeconds: number;
  /** Once this is 0, no further step is started. */
  remainingMs(): number;
  progress?(text: string): void;
  stepRows?: number;
  /** How long each statement may run. */
  seconds?: number;
}

/** By the start of each slice that has a row. */
async function countRows(
  { clickhouse, source }: Reader,
  spans: Span[],
  seconds = MAX_READ_SECONDS,
): Promise<Map<number, number>> {
  const { counts } = await clickhouse.one(z.object({ counts: z.array(z.tuple([wholeNumber, wholeNumber])) }), {
    sql: `
      SELECT /* forerunner: count */ groupArray((slice, total)) AS counts FROM (
        SELECT intDiv(toUnixTimestamp(event_time), ${SLICE}) * ${SLICE} AS slice, count() AS total
        FROM ${source} WHERE ${loggedIn(spans)} GROUP BY slice)`,
    seconds,
    settings: LOG_READ_SETTINGS,
  });
  return new Map(counts);
}

/** `try` samples a log with more rows than this, since its store is in memory and its user is waiting. */
const MOST_ROWS_TO_TRY = 10_000_000;

/** The share of the projects for a first look at a server. */
export async function shareToTry(reader: Reader, span: Span): Promise<number> {
  const rows = (await countRows(reader, [span])).values().reduce((sum, count) => sum + count, 0);
  return Math.min(MOST_ROWS_TO_TRY / rows, 1);
}

/** The spans' demand, with a row for each text. */
export function readLog(reader: Reader, spans: Span[], seconds = MAX_READ_SECONDS): AsyncGenerator<TextRow> {
  const sql = byText(loggedQueries(reader, spans, "slice"));
  return streamTexts(reader.clickhouse, textRow, { name: "ingest", sql, seconds });
}

/** Newest first. */
function stepsOf(slices: ReadSlice[], stepRows: number): ReadSlice[][] {
  const steps: ReadSlice[][] = [];
  let rows = Infinity;
  for (const slice of slices.toReversed()) {
    if (rows + (slice.log_rows ?? 0) > stepRows) {
      steps.push([]);
      rows = 0;
    }
    steps.at(-1)?.push(slice);
    rows += slice.log_rows ?? 0;
  }
  return steps;
}

async function ingestStep(
  store: DemandStore,
  reader: Reader,
  step: ReadSlice[],
  until: number,
  seconds?: number,
): Promise<void> {
  const flawed: TextRow[] = [];
  if (step.some(({ log_rows }) => log_rows)) {
    const spans = spansOf(
      step.map(({ slice }) => slice),
      until,
    );
    const projects = byProject(readLog(reader, spans, seconds), (row) => flawed.push(row), WRITE_BYTES);
    await storeDemand(store, await limitsInForce(store.db), projects);
  }
  const flawsIn = (slice: number): FlawCounts => flawsAmong(flawed, ({ first }) => sliceOf(first) === slice);
  await markSlices(
    store,
    step.map((read) => ({ ...read, flaws: mergeFlaws(read.flaws, flawsIn(read.slice)) })),
  );
}

export async function catchUp({ host, log, store }: Ingesting, wanted: CatchUp): Promise<void> {
  const { from, lateSeconds, remainingMs, progress, seconds, stepRows = STEP_ROWS } = wanted;
  const until = epochSeconds(host.now());
  await forgetSlicesAfter(store, until);
  const known = await readSlices(store, from, host.now());
  const due = slicesIn([from, until]).filter((slice) => !isComplete(known.get(slice), lateSeconds));
  if (!due.length) return;

  // A blocklisted project's demand is kept, so that it has a history when it is taken off the list.
  const reader = await openReader(log, store.db, { BLOCKLIST: [] });
  // Counted before the read, so that a row which arrives in between makes the next count differ.
  const counts = await countRows(reader, spansOf(due, until), seconds);
  const checked = due.map((slice) => ({
    slice,
    log_rows: counts.get(slice) ?? 0,
    checked_at: until,
    flaws: known.get(slice)?.flaws ?? {},
  }));
  const { same = [], changed = [] } = Object.groupBy(checked, ({ slice, log_rows }) =>
    known.get(slice)?.log_rows === log_rows ? "same" : "changed",
  );
  if (same.length) await markSlices(store, same);

  const steps = stepsOf(changed, stepRows);
  for (const [index, step] of steps.entries()) {
    if (index > 0 && remainingMs() <= 0) return;
    progress?.(`Reading the query log: step ${index + 1} of ${steps.length}`);
    await ingestStep(store, reader, step, until, seconds);
  }
}

/** A pass is waiting. So no statement runs for longer than this, and no step starts after it. */
const LATEST_MS = 3 * MINUTE;

/**
 * The hourly ingest, up to now. If it fails, its caller goes on with what the store has, and a later ingest fills the
 * gap. Late rows, and gaps of over a day, are left to the next selection.
 */
export async function ingestLatest(ingesting: Ingesting): Promise<void> {
  const { host } = ingesting;
  const endsAt = host.now().getTime() + LATEST_MS;
  await catchUp(ingesting, {
    from: epochSeconds(host.now()) - DAY_SECONDS,
    lateSeconds: SEAL_SECONDS,
    seconds: LATEST_MS / SECOND,
    remainingMs: () => endsAt - host.now().getTime(),
  }).catch((error) =>
    host.log("warn", "the log's latest rows could not be read; going on without them", { error: messageOf(error) }),
  );
}
