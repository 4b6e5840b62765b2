import { writeFile } from "node:fs/promises";
import { assess } from "../../assessment/assess.ts";
import type { FileGaps, Subject } from "../../assessment/subject.ts";
import { backtestTable, coverageTables, NO_DEMAND } from "../../assessment/tables.ts";
import { type OpenedFile, openFile } from "../../files/read.ts";
import { loadSimulatedMonth } from "../../hosts/local/sample/month.ts";
import { InputError, messageOf } from "../../runtime/errors.ts";
import { epochSeconds } from "../../runtime/time.ts";
import type { Rule } from "../../suggestions/checking/thresholds.ts";
import { backtest, DEFAULT_RULES } from "../../suggestions/evidence/backtest.ts";
import { backtestNotes } from "../../suggestions/evidence/backtest-notes.ts";
import { type History, ownHistory, type ScanRecord } from "../../suggestions/evidence/history.ts";
import { connectEventsTable } from "../../suggestions/projects/events-table.ts";
import { describeUnrounded, unroundedShare } from "../../warming/ingest/date-fields.ts";
import { traceFunnel } from "../../warming/ingest/funnel.ts";
import { connectIngesting } from "../../warming/ingest/ingest.ts";
import { openReader } from "../../warming/ingest/reader.ts";
import { lookbackStart, type Span } from "../../warming/ingest/spans.ts";
import { readTrace } from "../../warming/ingest/trace.ts";
import { asUntagged } from "../../warming/ingest/untagged.ts";
import { DEFAULT_SAVINGS_DAYS } from "../../warming/replay/savings.ts";
import { coverageOfLog, coverageOfStore } from "../../warming/select/read-coverage.ts";
import { collect, parseAssignments } from "../assignments.ts";
import type { Cli } from "../cli.ts";
import { nextStep } from "../command-line.ts";
import { showAnswer } from "../data/answer.ts";
import { fileOption } from "../data/file-option.ts";
import { dataCommand, hasFiles, inputsOf, UNTAGGED } from "../data/options.ts";
import { checkOutputPath } from "../data/output-path.ts";
import { incompleteAmong } from "../data/reading.ts";
import { readScans, scansFile } from "../data/scans-file.ts";
import { dataOrStage, throwawayStack } from "../data/subject.ts";
import { parseScanCost, SCAN_COST } from "../numbers.ts";
import { type Block, table } from "../output.ts";
import { describeFunnel } from "../selection.ts";

const SCANS = fileOption(
  "--scans",
  "past scans that were made elsewhere: project_id, scanned_at, items, scouts_created",
);

function parseRule(text: string): Rule {
  const [, events, days] = /^\s*(\d+)\s*,\s*(\d+)\s*$/.exec(text)?.map(Number) ?? [];
  if (events === undefined || days === undefined || events > 100_000 || days > 90) {
    throw new InputError(
      `--rule must be EVENTS,DAYS, with 0 to 100000 events and 0 to 90 days (such as 100,3), not "${text}".`,
    );
  }
  return { min_events: events, min_active_days: days };
}

/** The scans of the file, or else the stage's own. `gaps` covers the subject's other files too. */
async function readHistory(
  cli: Cli,
  { db, leftOut, incomplete = [] }: Subject,
  file: OpenedFile<ScanRecord | null> | undefined,
): Promise<{ history: History; gaps: FileGaps }> {
  const read = file ? await readScans(cli, db, file) : { history: await ownHistory(db), leftOut: [] };
  return {
    history: read.history,
    gaps: { leftOut: [...leftOut, ...read.leftOut], incomplete: [...incomplete, ...incompleteAmong(file)] },
  };
}

export function addBacktest(cli: Cli): void {
  dataCommand(cli, "backtest", "show what each rule for skipping quiet projects would have done to past scans")
    .option(...SCANS)
    .option("--rule <EVENTS,DAYS>", "a rule to score in place of the usual six; may be repeated", collect)
    .action(async (options) => {
      const rules = options.rule?.map(parseRule) ?? DEFAULT_RULES;
      const scans = options.scans ? await openFile(options.scans, scansFile) : undefined;
      const subject = await dataOrStage(cli, options);
      const { history, gaps } = await readHistory(cli, subject, scans);
      cli.progress("Measuring each scan's activity");
      const result = await backtest(
        connectEventsTable(subject.host.env),
        history,
        rules,
        subject.settings.activity_window_days,
      );
      const notes = backtestNotes(result);
      showAnswer(cli, gaps, { ...result, notes }, () => [result.scans > 0 && table(...backtestTable(result)), notes]);
    });
}

export function addCoverage(cli: Cli): void {
  dataCommand(
    cli,
    "coverage",
    "show what share of the requests could be warmed, for several values of DAYS and MAX_SHAPES",
  )
    .option(...UNTAGGED)
    .action(async (options) => {
      const subject = await dataOrStage(cli, options);
      const { host, db, settings } = subject;
      cli.progress("Reading the query log");
      const ingesting = connectIngesting(host);
      const reader = asUntagged(await openReader(ingesting.log, db, settings), options.untagged);
      const isWhatIf = subject.kind !== "stage" || options.application || options.untagged || options.now;
      const coverage = await (isWhatIf
        ? coverageOfLog(reader, settings, host.now())
        : coverageOfStore(ingesting, settings, cli.progress));
      const funnel = coverage.by_max_shapes.some(({ shapes }) => shapes)
        ? undefined
        : await traceFunnel(reader, settings, host.now());
      const span: Span = [lookbackStart(coverage.lookback_days, host.now()), epochSeconds(host.now())];
      const trace = options.untagged ? await readTrace(reader, span) : undefined;
      const untagged = trace?.untagged ?? null;
      const unrounded = trace && !funnel ? describeUnrounded(unroundedShare(trace)) : undefined;
      const json = { ...coverage, funnel, untagged, notes: unrounded ? [unrounded] : [] };
      const text = (): Block[] => [
        untagged?.note,
        unrounded,
        ...(coverage.runs_in_longest_lookback ? coverageTables(coverage).map((rows) => table(...rows)) : [NO_DEMAND]),
        ...(funnel ? describeFunnel(funnel) : []),
      ];
      // The coverage has a `left_out` of its own, for the shapes that the selection's limits exclude.
      showAnswer(cli, subject, json, text, "left_out_of_files");
    });
}

export function addReport(cli: Cli): void {
  dataCommand(cli, "report", "write what `savings` says as one HTML file, with charts")
    .requiredOption(...fileOption("--out", "where to write it"))
    .option(...SCANS)
    .option(...SCAN_COST)
    .option(...UNTAGGED)
    .option("--sample", "draw a simulated month")
    .action(async (options) => {
      const { out, sample = false } = options;
      if (sample && (hasFiles(options) || options.scans || options.untagged))
        throw new InputError("--sample brings its own data; leave out the files.");
      checkOutputPath("--out", out, [...inputsOf(options), options.scans]);
      const costUsd = parseScanCost(options.scanCost);
      const scans = options.scans ? await openFile(options.scans, scansFile) : undefined;
      const stack = sample ? await throwawayStack(cli, { ...options, set: [] }, {}) : undefined;
      const subject: Subject = stack
        ? {
            ...stack,
            ...(await loadSimulatedMonth(stack, parseAssignments(options.set))),
            kind: "sample",
            assignments: options.set ?? [],
          }
        : await dataOrStage(cli, options);
      const { history, gaps } = await readHistory(cli, subject, scans);
      const assessment = await assess(
        { ...subject, ...gaps },
        { days: DEFAULT_SAVINGS_DAYS, history, costUsd, progress: cli.progress },
      );
      for (const { unestimated } of [assessment.scans, assessment.warming])
        if (unestimated?.isFailure) cli.note(`error: ${unestimated.reason}`);
      if (assessment.hasFailed) cli.hasFailed = true;
      // The plotting library is slow to load, and no other command needs it.
      const { renderReport } = await import("../../report/page.ts");
      await writeFile(out, await renderReport(assessment, (changes) => nextStep(cli, changes, subject))).catch(
        (error) => {
          throw new InputError(`--out: ${messageOf(error)}`);
        },
      );
      showAnswer(cli, gaps, { out }, () => [`Wrote ${out}.`]);
    });
}
