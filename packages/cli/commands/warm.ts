import { Option } from "@commander-js/extra-typings";
import { describeIssues, InputError } from "../../runtime/errors.ts";
import type { Host } from "../../runtime/host.ts";
import { projectId } from "../../runtime/ids.ts";
import { parseExactly } from "../../runtime/json.ts";
import { isDrained } from "../../runtime/queue-admin.ts";
import { MINUTE } from "../../runtime/time.ts";
import { cacheTtl } from "../../warming/forecast/ttl/ttls.ts";
import { connectIngesting } from "../../warming/ingest/ingest.ts";
import { describeFailures, readPasses, readRequest, troubleOf } from "../../warming/payoff/totals.ts";
import { connectSelecting } from "../../warming/select/make-selection.ts";
import type { Preview } from "../../warming/send/listing.ts";
import { previewProject, requestProject } from "../../warming/send/manual-request.ts";
import type { NewPass } from "../../warming/send/passes.ts";
import { manualPass } from "../../warming/send/passes.ts";
import type { WarmOptions } from "../../warming/send/requests.ts";
import { MOST_WARMS, warmOptions } from "../../warming/send/requests.ts";
import { connectWarmPlanner, planPass, previewPass } from "../../warming/send/warm-planner.ts";
import type { Cli } from "../cli.ts";
import { parseNumber } from "../numbers.ts";
import { aboutWarmed, describePass, describePreview, describeRequest } from "../selection.ts";
import { stageHost } from "../stage.ts";
import { waitUntil } from "../wait.ts";

/** A manual pass withholds nothing and backs off from nothing. The two keys stay for the programs that read them. */
function showPreview(cli: Cli, preview: Preview): void {
  const warms = preview.warms.map(({ project_id, query, chance, cost_ms, force, ttl }) => ({
    project_id,
    query: parseExactly(query),
    chance,
    cost_ms,
    force,
    life_seconds: ttl,
    withheld: false,
  }));
  const json = { warms, over_budget: preview.over_budget, backed_off: 0, cache: cacheTtl(preview.ttls) };
  cli.show(json, () => describePreview(preview));
}

/** Reads the totals until no warm is pending. Without `wait`, it reads them once. */
async function follow<Totals extends { pending: number | null } | undefined>(
  cli: Cli,
  host: Host,
  wait: boolean,
  read: () => Promise<Totals>,
): Promise<Totals> {
  let totals = await read();
  let lastBusy = performance.now();
  await waitUntil("the warms", async () => {
    if (!wait || !totals || totals.pending === 0) return true;
    cli.progress(totals.pending === null ? "Waiting for the warmer" : `Warming: ${totals.pending} to go`);
    // If the warmer's messages were dead-lettered, warms stay pending with nothing in the queue.
    if (!(await isDrained(host, "warm"))) lastBusy = performance.now();
    totals = await read();
    return totals?.pending === 0 || performance.now() - lastBusy > MINUTE;
  });
  return totals;
}

function fail(cli: Cli, trouble: string | undefined): void {
  if (!trouble) return;
  cli.note(`error: ${trouble}`);
  cli.hasFailed = true;
}

async function warmFleet(cli: Cli, host: Host, planned: NewPass, wait: boolean): Promise<void> {
  const planner = connectWarmPlanner(host);
  cli.progress("Planning the pass");
  const reason = await planPass(planner, planned, () => Infinity, cli.progress);
  if (reason) return cli.show({ pass: null, reason }, () => [`Nothing was sent: ${reason}.`]);

  const read = () => readPasses(planner.db, host.now(), { id: planned.id, limit: 1 }).then(([found]) => found);
  const pass = await follow(cli, host, wait, read);
  fail(cli, pass && (wait || pass.stopped) ? troubleOf(pass) : undefined);
  cli.show({ pass }, () => [
    pass && describePass(pass),
    pass && describeFailures(pass).join(" "),
    pass && aboutWarmed(pass, planner.log.profile),
  ]);
}

async function warmProject(cli: Cli, host: Host, project: string, options: WarmOptions, wait: boolean): Promise<void> {
  const planner = connectWarmPlanner(host);
  const id = await requestProject(planner, project, options);
  const request = await follow(cli, host, wait, () => readRequest(planner.db, id, host.now()));
  fail(cli, wait ? troubleOf(request) : undefined);
  cli.show({ request }, () => [describeRequest(request)]);
}

function parseProject(text: string): string {
  const { data, error } = projectId.safeParse(text);
  if (error) throw new InputError(`--project ${describeIssues(error)}.`);
  return data;
}

function parseLimit(text: string): number {
  return parseNumber("--limit", text, warmOptions.shape.limit.unwrap(), `a whole number from 1 to ${MOST_WARMS}`);
}

export function addWarm(cli: Cli): void {
  cli.program
    .command("warm")
    .description("warm the whole selection now, within the budget, or one project's likeliest queries")
    .addOption(
      new Option("--due", "warm only what the hourly pass would, and retry queries that keep failing").conflicts(
        "project",
      ),
    )
    .option("--project <ID>", "warm only this project, without interrupting a running pass", parseProject)
    .option("--limit <N>", "with --project, how many of its queries to warm (default 20)", parseLimit)
    .option("--force", "use after the data has changed: treat every cached result as out of date, and recompute")
    .option("--dry-run", "list what this command would send; sends nothing, but may make a new selection")
    .option("--wait", "wait for the warms to finish, and print their outcomes")
    .action(async ({ project, limit, due, force = false, dryRun, wait = false }) => {
      if (limit && !project) throw new InputError("--limit goes with --project.");
      const host = stageHost(cli);
      if (dryRun) cli.progress("Forecasting");
      if (project) {
        const options = warmOptions.parse({ force, limit });
        if (dryRun) return showPreview(cli, await previewProject(connectIngesting(host), project, options));
        return warmProject(cli, host, project, options, wait);
      }
      const pass = manualPass(host.now(), due ? "due" : "whole", force);
      if (dryRun) return showPreview(cli, await previewPass(connectSelecting(host), pass, cli.progress));
      return warmFleet(cli, host, pass, wait);
    });
}
