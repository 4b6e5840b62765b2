import pMap from "p-map";
import { assess } from "../../assessment/assess.ts";
import { loadSampleFleet } from "../../hosts/local/sample/fleet.ts";
import type { Stack } from "../../hosts/local/stack.ts";
import { counted, percent } from "../../presentation/words.ts";
import { refuseStrictReadOnly } from "../../runtime/clickhouse.ts";
import { messageOf } from "../../runtime/errors.ts";
import { epochSeconds } from "../../runtime/time.ts";
import type { Settings } from "../../settings/settings.ts";
import { scheduledTick } from "../../suggestions/planning/planner.ts";
import { countRoots } from "../../suggestions/projects/eligibility.ts";
import { activeProjectIds, connectEventsTable } from "../../suggestions/projects/events-table.ts";
import { addApprovedRoots } from "../../suggestions/projects/upsert.ts";
import { readSuggestions } from "../../suggestions/scanning/suggestions.ts";
import { shareToTry } from "../../warming/ingest/ingest.ts";
import { openReader } from "../../warming/ingest/reader.ts";
import { lookbackStart } from "../../warming/ingest/spans.ts";
import { DEFAULT_SAVINGS_DAYS } from "../../warming/replay/savings.ts";
import { scaledTo } from "../../warming/select/cut.ts";
import { connectSelecting } from "../../warming/select/make-selection.ts";
import type { Cli } from "../cli.ts";
import { showAnswer } from "../data/answer.ts";
import { type DataOptions, dataCommand, hasFiles } from "../data/options.ts";
import { throwawayStack } from "../data/subject.ts";
import { awaitDecisions, describeDecisions, describeThresholds, reportDecisions } from "../decisions.ts";
import { table } from "../output.ts";
import { describeSummary, savingsJson } from "../savings.ts";
import type { WholeSelection } from "../selection.ts";
import { describeSelection, fetchSelection, selectionJson } from "../selection.ts";

const SHOWN_SUGGESTIONS = 30;

/** Readies a stack that reads the user's own ClickHouse. */
async function useOwnClickHouse(
  cli: Cli,
  { host, db }: Stack,
  settings: Settings,
  options: DataOptions,
): Promise<void> {
  const events = connectEventsTable(host.env);
  await refuseStrictReadOnly(events.clickhouse);
  if (options.projects) return;
  const days = Math.max(30, 2 * settings.activity_window_days);
  cli.progress("Finding projects in CLICKHOUSE_URL");
  const ids = await activeProjectIds(events, days, host.now());
  const count = await addApprovedRoots(db, ids);
  if (count < ids.length)
    cli.note(
      `Left out ${counted(ids.length - count, "id")} that no project can have: over 128 characters, not text, "." or "..".`,
    );
  cli.note(
    `No projects file: taking the ${counted(count, "project")} with an event in the last ${days} days as approved roots.`,
  );
}

/** A server's log may be very large. `share` is that of the projects which were read. */
async function trySelection(cli: Cli, stack: Stack, settings: Settings): Promise<WholeSelection & { share: number }> {
  const { host, db, embedded } = stack;
  const { log, ...selecting } = connectSelecting(host);
  const lookback = lookbackStart(settings.DAYS, host.now());
  const share = embedded
    ? 1
    : await shareToTry(await openReader(log, db, settings), [lookback, epochSeconds(host.now())]);
  return { ...(await fetchSelection(cli, { ...selecting, log: { ...log, share } }, scaledTo(share, settings))), share };
}

function describeStop(unreached: number, forwarded: number, settings: Settings): string {
  const { max_children_per_tick: cap, overselect_factor: factor, enabled } = settings;
  const why = !enabled
    ? "scans are off"
    : forwarded >= cap
      ? `one tick stops once it has sent ${cap} to be scanned (max_children_per_tick)`
      : `one tick checks ${(cap * factor).toLocaleString("en-US")} at most (max_children_per_tick times overselect_factor)`;
  return `${counted(unreached, "project")} not checked: ${why}. \`forerunner savings\` judges the whole fleet.`;
}

export function addTry(cli: Cli): void {
  dataCommand(
    cli,
    "try",
    "show which projects would be scanned and which queries are worth warming; deploys nothing",
  ).action(async (options) => {
    const stack = await throwawayStack(cli, options);
    const { host, db, settings } = stack;
    const sample = Boolean(stack.embedded) && !hasFiles(options);
    if (sample) {
      cli.note(
        "No data was given, so this is a made-up sample fleet. Bring your own with --events FILE or CLICKHOUSE_URL.",
      );
      await loadSampleFleet(stack);
    }
    if (!stack.embedded) await useOwnClickHouse(cli, stack, settings, options);

    stack.startPolling();
    const time = host.now();
    await stack.invoke("planner", { time: time.toISOString() });
    const decisions = await awaitDecisions(cli, db, scheduledTick(time).id, true);
    const scanned = await pMap(
      decisions.filter(({ decision }) => decision === "scan"),
      async ({ id }) => ({ project_id: id, ...(await readSuggestions(db, id, settings, host.now())) }),
      { concurrency: 4 },
    );
    const items = scanned.flatMap(({ project_id, items }) =>
      items.map((item) => [project_id, item.title, item.why_here]),
    );
    const empty = scanned.filter(({ status }) => status === "empty").length;
    const failed = scanned.filter(({ status }) => status === "failed").length;
    const { all, eligible } = await countRoots(db, settings, time);
    const ineligible = all - eligible;

    const selection = settings.WARMING_ENABLED
      ? await trySelection(cli, stack, settings).catch((error) => {
          cli.note(`error: there is no selection. ${messageOf(error)}`);
          cli.hasFailed = true;
          return null;
        })
      : undefined;

    const assessment = sample ? await assess(stack, { days: DEFAULT_SAVINGS_DAYS, progress: cli.progress }) : undefined;
    if (assessment?.hasFailed) cli.hasFailed = true;

    showAnswer(
      cli,
      stack,
      {
        projects: reportDecisions(cli, decisions),
        suggestions: scanned,
        selection: selection === null ? null : selectionJson(selection?.entries ?? []),
        funnel: selection?.funnel,
        unusable: selection?.unusable,
        sampled_share: selection?.share,
        savings: assessment && savingsJson(assessment),
      },
      () => [
        describeThresholds(settings),
        ...(decisions.length ? describeDecisions(decisions) : []),
        eligible > decisions.length && describeStop(eligible - decisions.length, scanned.length, settings),
        ineligible > 0 &&
          `${counted(ineligible, "project")} not checked, as not eligible. A projects file must set ai_approved.`,
        items.length > 0 && table(["project", "suggestion", "why"], items.slice(0, SHOWN_SUGGESTIONS)),
        scanned.length > 0 &&
          `The built-in scanner (rules, no model) made ${counted(items.length, "suggestion")}; ${empty} of ${counted(scanned.length, "scan")} came back empty` +
            `${failed ? ` and ${failed} failed` : ""}.${items.length > SHOWN_SUGGESTIONS ? " --json has them all." : ""}`,
        ...(selection ? describeSelection(selection, settings) : []),
        selection?.share !== undefined &&
          selection.share < 1 &&
          `The query log is very large, so this selection is from a sample: ${percent(selection.share)} of the projects, with the same share of MAX_SHAPES. A stage reads them all.`,
        assessment
          ? describeSummary(assessment)
          : "`forerunner savings` takes the same data, and says what this would save over all projects.",
      ],
    );
  });
}
