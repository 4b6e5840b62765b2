import { timeLeft } from "../../hosts/invoker.ts";
import { parseExactly } from "../../runtime/json.ts";
import { connectPostgres } from "../../runtime/postgres.ts";
import { isDrained } from "../../runtime/queue-admin.ts";
import { MINUTE } from "../../runtime/time.ts";
import { readSettings } from "../../settings/store.ts";
import { cacheLife } from "../../warming/forecast/ttl/lives.ts";
import { describeFailures, type Pass, readPasses, troubleOf } from "../../warming/payoff/totals.ts";
import { connectSelecting } from "../../warming/select/make-selection.ts";
import { manualPass } from "../../warming/send/passes.ts";
import { connectWarmPlanner, planPass, previewPass } from "../../warming/send/warm-planner.ts";
import type { Cli } from "../cli.ts";
import {
  aboutWarmed,
  describePass,
  describePreview,
  describeSelection,
  fetchSelection,
  selectionJson,
} from "../selection.ts";
import { stageHost } from "../stage.ts";
import { waitUntil } from "../wait.ts";

export function addSelection(cli: Cli): void {
  cli.program
    .command("selection")
    .description("show the queries that are worth warming")
    .option("--refresh", "make a new selection, even if the cached one is fresh")
    .action(async ({ refresh }) => {
      const host = stageHost(cli);
      const settings = await readSettings(connectPostgres(host.env));
      const selection = await fetchSelection(cli, connectSelecting(host), settings, refresh);
      const { entries, ...about } = selection;
      cli.show({ ...about, selection: selectionJson(entries) }, () => describeSelection(selection, settings));
    });
}

export function addWarm(cli: Cli): void {
  cli.program
    .command("warm")
    .description("warm the whole selection now, within the budget")
    .option("--due", "warm only what is due, as the schedule would, but also what is backed off")
    .option("--dry-run", "list what is due, with each chance and cost; sends nothing, but may make a new selection")
    .option("--wait", "print its outcomes once it has finished")
    .action(async ({ wait, due, dryRun }) => {
      const host = stageHost(cli);
      if (dryRun) {
        cli.progress("Forecasting");
        const preview = await previewPass(connectSelecting(host), due ? "due" : "scheduled", cli.progress);
        const { over_budget, backed_off, lives } = preview;
        const warms = preview.warms.map(({ project_id, query, chance, cost_ms, force, life }) => ({
          project_id,
          query: parseExactly(query),
          chance,
          cost_ms,
          force,
          life_seconds: life,
          withheld: false,
        }));
        return cli.show({ warms, over_budget, backed_off, cache: cacheLife(lives) }, () => describePreview(preview));
      }
      const planner = connectWarmPlanner(host);
      const plan = manualPass(host.now(), due ? "due" : "whole");
      cli.progress("Planning the pass");
      const reason = await planPass(planner, plan, timeLeft(host, "warmPlanner"));
      if (reason) return cli.show({ pass: null, reason }, () => [`Nothing was sent: ${reason}.`]);

      let pass: Pass | undefined;
      let lastBusy = performance.now();
      await waitUntil("the pass", async () => {
        [pass] = await readPasses(planner.db, host.now(), { id: plan.id, limit: 1 });
        if (!wait || !pass?.pending) return true;
        cli.progress(`Warming: ${pass.pending} to go`);
        // If the warmer's messages were dead-lettered, warms stay pending with nothing in the queue.
        if (!(await isDrained(host, "warm"))) lastBusy = performance.now();
        return performance.now() - lastBusy > MINUTE;
      });
      const trouble = pass && (wait || pass.stopped) ? troubleOf(pass) : undefined;
      if (trouble) {
        cli.note(`error: ${trouble}`);
        cli.hasFailed = true;
      }
      cli.show({ pass }, () => [
        pass && describePass(pass),
        pass && describeFailures(pass).join(" "),
        pass && aboutWarmed(pass, planner.log.profile),
      ]);
    });
}
