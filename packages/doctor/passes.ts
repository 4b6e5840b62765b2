// Whether warms reach the application, and whether its users then find their results.

import { counted, when } from "../presentation/words.ts";
import type { Host } from "../runtime/host.ts";
import { connectPostgres } from "../runtime/postgres.ts";
import { connectApplication, namesProject } from "../warming/application/warm.ts";
import { describeMissed, readLatelyMissed, USUAL_CAUSES } from "../warming/payoff/missed.ts";
import { describeFailures, type Pass, readPasses, whyAllFailed } from "../warming/payoff/totals.ts";
import { readWarmingSettings } from "../warming/settings.ts";
import { type Finding, fail, ok, type Probe, warn } from "./finding.ts";

/** A pass with nothing to send shows nothing, and is passed over. This needs no WARM_URL, which a user's own shell may lack. */
export async function checkLastPass(host: Host): Promise<Finding> {
  if (host.env.WARM_URL) connectApplication(host);
  const db = connectPostgres(host.env);
  const { WARMING_ENABLED: isOn } = await readWarmingSettings(db);
  const lastOf = async (which: { hasSent?: true }): Promise<Pass | undefined> =>
    isOn ? (await readPasses(db, host.now(), { ...which, limit: 1 }))[0] : undefined;
  const latest = await lastOf({});
  if (latest?.stopped && latest.shapes === null)
    return fail(
      `the pass of ${when(latest.started_at)} could not choose its warms. ${latest.stopped}`,
      "Fix the cause, and try it with `forerunner warm --due --wait`.",
    );
  const pass = await lastOf({ hasSent: true });
  if (!pass) return ok("configured; not called");

  const thePass = `the pass of ${when(pass.started_at)}`;
  const cause = whyAllFailed(pass);
  if (cause)
    return fail(
      `${thePass} ${pass.pending ? "is failing" : "failed"}. ${cause}`,
      "Fix the cause, and try it with `forerunner warm --wait`.",
    );
  const failures = describeFailures(pass);
  if (failures.length)
    return warn(
      `${thePass} had failures. ${failures.join(" ")}`,
      "The `warm failed` lines of Forerunner's log name the projects, and `forerunner explain ID` shows their queries. `forerunner warm --wait` tries them again.",
    );
  if (pass.dropped && !pass.stopped)
    return warn(
      `${thePass} ended with ${counted(pass.dropped, "warm")} unsent.`,
      "A pass has one hour. If your application can take more warms at once, raise WARM_CONCURRENCY.",
    );
  return ok(`configured; last called by ${thePass}`);
}

async function checkWarmer(host: Host): Promise<Finding> {
  const lastPass = await checkLastPass(host);
  if (lastPass.status !== "ok") return lastPass;
  if (!host.env.WARM_URL) return warn("WARM_URL is not set, so nothing is warmed", "Set WARM_URL and WARM_TOKEN.");
  if (!namesProject(host.env))
    return warn(
      "Neither WARM_URL nor the profile has {project_id}, so the application cannot tell the project",
      "Put {project_id} or {project_number} in WARM_URL, or in the profile's warm.body or warm.jwt.claims. With only one tenant, this needs no change.",
    );
  return lastPass;
}

export async function checkMisses({ env, now }: Host): Promise<Finding> {
  const lately = await readLatelyMissed(connectPostgres(env), now());
  if (!lately) return ok("too few warms were expected to be read in the latest passes to tell");
  const detail = `in the latest passes, ${describeMissed(lately.missed)}`;
  return lately.isAlarming ? fail(detail, USUAL_CAUSES) : ok(detail);
}

export function passProbes(host: Host): Probe[] {
  return [
    {
      name: "warmer",
      needs: "Postgres",
      fix: "Fix WARM_URL, WARM_TOKEN or the profile's `warm`. See docs/application.md.",
      run: () => checkWarmer(host),
    },
    { name: "missed warms", needs: "Postgres", fix: "Run `forerunner migrate`.", run: () => checkMisses(host) },
  ];
}
