import { timeLeft } from "../../local/functions.ts";
import { connectPostgres } from "../../runtime/postgres.ts";
import { isDrained } from "../../runtime/queue-admin.ts";
import { MINUTE } from "../../runtime/time.ts";
import { readSettings } from "../../settings/store.ts";
import { type Pass, readPasses } from "../../warming/passes/passes.ts";
import { connectWarmPlanner, manualPass, planPass } from "../../warming/passes/warm-planner.ts";
import { progress } from "../output.ts";
import { program, show } from "../program.ts";
import { describePass, describeSelection, fetchSelection, selectionJson } from "../selection.ts";
import { stageHost } from "../stage.ts";
import { waitUntil } from "../wait.ts";

program
  .command("selection")
  .description("show the queries that are worth warming")
  .option("--refresh", "scan again, even if the cached selection is fresh")
  .action(async ({ refresh }) => {
    const host = stageHost();
    const settings = await readSettings(connectPostgres(host.env));
    const selection = await fetchSelection(host, settings, refresh);
    const { shapes, ...about } = selection;
    show({ ...about, selection: selectionJson(shapes) }, () => describeSelection(selection, settings));
  });

program
  .command("warm")
  .description("run a warm pass now")
  .option("--wait", "print its outcomes once it has finished")
  .action(async ({ wait }) => {
    const host = stageHost();
    const planner = connectWarmPlanner(host);
    const plan = manualPass(host.now());
    progress("Planning the pass");
    const reason = await planPass(planner, plan, timeLeft("warmPlanner"));
    if (reason) return show({ pass: null, reason }, () => [`Nothing was sent: ${reason}.`]);

    let pass: Pass | undefined;
    let lastBusy = performance.now();
    await waitUntil("the pass", async () => {
      [pass] = await readPasses(planner.db, host.now(), { id: plan.id, limit: 1 });
      if (!wait || !pass?.pending) return true;
      progress(`Warming: ${pass.pending} shapes to go`);
      // Shapes that were told to wait past the hour, or were dead-lettered, stay pending with nothing in the queue.
      if (!(await isDrained(host.env, "warm"))) lastBusy = performance.now();
      return performance.now() - lastBusy > MINUTE;
    });
    if (pass?.stopped || (pass?.failed && !pass.warmed && !pass.already_fresh)) process.exitCode = 1;
    show({ pass }, () => [pass && describePass(pass)]);
  });
