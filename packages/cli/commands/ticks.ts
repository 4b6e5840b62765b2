import { counted } from "../../presentation/words.ts";
import { connectPostgres } from "../../runtime/postgres.ts";
import { connectQueue } from "../../runtime/queue.ts";
import { isDrained, moveDeadLetters, queueDepth } from "../../runtime/queue-admin.ts";
import { QUEUE_NAMES } from "../../runtime/topology.ts";
import { describeBudgetSpent, readSpending } from "../../suggestions/budget.ts";
import { connectDecider } from "../../suggestions/outcomes/outbox.ts";
import { watchReplays } from "../../suggestions/planning/decisions.ts";
import { manualTick, runTick } from "../../suggestions/planning/planner.ts";
import { previewTick } from "../../suggestions/planning/preview.ts";
import { connectEventsTable } from "../../suggestions/projects/events-table.ts";
import { requestRefresh } from "../../suggestions/scanning/refresh.ts";
import { readScanSettings } from "../../suggestions/settings.ts";
import { collect, settingsAsIf } from "../assignments.ts";
import type { Cli } from "../cli.ts";
import { awaitDecisions, describeDecisions, describeThresholds, reportDecisions } from "../decisions.ts";
import { stageHost } from "../stage.ts";
import { waitUntil } from "../wait.ts";

export function addPlan(cli: Cli): void {
  cli.program
    .command("plan")
    .description("show which projects the next tick would scan or skip; changes nothing")
    .option("--set <KEY=VALUE>", "plan as if this setting were changed; may be repeated", collect)
    .action(async ({ set }) => {
      const host = stageHost(cli);
      const db = connectPostgres(host.env);
      const settings = await settingsAsIf(db, set);
      if ((await readSpending(db, settings, host.now())).at_budget) cli.note(describeBudgetSpent(settings));
      cli.progress("Reading the events of the projects that are due");
      const decisions = await previewTick(db, connectEventsTable(host.env), settings, host.now());
      cli.show({ projects: reportDecisions(cli, decisions) }, () =>
        settings.enabled
          ? [describeThresholds(settings), ...describeDecisions(decisions)]
          : ["Scans are off, so the next tick decides nothing. To see what it would do if on, add --set enabled=true."],
      );
    });
}

export function addTick(cli: Cli): void {
  cli.program
    .command("tick")
    .description("run an extra tick now: check the projects that are due, and scan the active ones")
    .option("--wait", "wait until each check has ended, and print the decisions")
    .action(async ({ wait }) => {
      const planner = connectDecider(stageHost(cli));
      const tick = manualTick(planner.host.now());
      if (!(await runTick(planner, tick))) {
        return cli.show({ projects: [] }, () => [
          "Scans are off, so nothing was planned. Turn them on with `forerunner settings set enabled=true`.",
        ]);
      }
      const settings = await readScanSettings(planner.db);
      if ((await readSpending(planner.db, settings, tick.time)).at_budget) cli.note(describeBudgetSpent(settings));
      if (!wait)
        return cli.show({ tick: tick.id }, () => ["The tick has started. `forerunner status` shows its progress."]);

      const decisions = await awaitDecisions(cli, planner.db, tick.id);
      if (decisions.some(({ decision }) => decision === "check_failed")) {
        cli.progress("Waiting for the failed checks to reach the dead-letter queue");
        await waitUntil("the check queue", () => isDrained(planner.host, "check"));
      }
      cli.show({ projects: reportDecisions(cli, decisions) }, () => describeDecisions(decisions));
    });
}

export function addReplay(cli: Cli): void {
  cli.program
    .command("replay")
    .description("try again the messages that failed five times (dead letters)")
    .option("--dry-run", "only count them")
    .option("--wait", "wait for the activity checks among them, and print their decisions")
    .action(async ({ dryRun, wait }) => {
      const host = stageHost(cli);
      const readReplayed = await watchReplays(connectPostgres(host.env));
      const deadLetters: Record<string, number> = {};
      const moves: (() => Promise<boolean>)[] = [];
      for (const queue of QUEUE_NAMES) {
        deadLetters[queue] = (await queueDepth(host, queue)).dead_letters;
        if (deadLetters[queue] && !dryRun) moves.push(await moveDeadLetters(host, queue));
      }
      const counts = QUEUE_NAMES.map((queue) => counted(deadLetters[queue] ?? 0, `${queue} message`)).join(", ");
      const summary = `${dryRun ? "Would move" : "Moved"} back ${counts}.`;
      if (!wait || dryRun) return cli.show({ dead_letters: deadLetters }, () => [summary]);

      cli.progress("Waiting for the replayed checks");
      for (const isMoved of moves) await waitUntil("SQS to move the messages", isMoved);
      await waitUntil("the check queue", () => isDrained(host, "check"));
      const decisions = await readReplayed();
      cli.show({ dead_letters: deadLetters, projects: reportDecisions(cli, decisions) }, () => [
        summary,
        ...(decisions.length ? describeDecisions(decisions) : []),
      ]);
    });
}

export function addScan(cli: Cli): void {
  cli.program
    .command("scan <ID>")
    .description("scan a project now, however few events it has")
    .action(async (id) => {
      const host = stageHost(cli);
      const scan_id = await requestRefresh(
        { host, db: connectPostgres(host.env), scans: connectQueue(host, "scan") },
        id,
      );
      cli.show({ scan_id }, () => [`Scan ${scan_id} is queued. \`forerunner explain\` will show its outcome.`]);
    });
}
