// Whether warms reach the application, and whether its users then find their results.

import { when } from "../presentation/words.ts";
import type { Host } from "../runtime/host.ts";
import { connectPostgres } from "../runtime/postgres.ts";
import { connectApplication, namesProject } from "../warming/application/warm.ts";
import { describeMissed, readLatelyMissed, USUAL_CAUSES } from "../warming/payoff/missed.ts";
import { describeFailures, readPasses, whyAllFailed } from "../warming/payoff/totals.ts";
import { readWarmingSettings } from "../warming/settings.ts";
import { type Finding, fail, ok, type Probe, warn } from "./finding.ts";

async function checkWarmer(host: Host): Promise<Finding> {
  const { env } = host;
  if (!env.WARM_URL) return warn("WARM_URL is not set, so nothing is warmed", "Set WARM_URL and WARM_TOKEN.");
  connectApplication(host);

  const db = connectPostgres(env);
  const { WARMING_ENABLED: isOn } = await readWarmingSettings(db);
  const [pass] = isOn ? await readPasses(db, host.now(), { hasSent: true, limit: 1 }) : [];
  const cause = pass && whyAllFailed(pass);
  if (pass && cause)
    return fail(
      `the pass of ${when(pass.started_at)} was the last to send anything. ${cause}`,
      "Fix the cause, and try it with `forerunner warm --wait`.",
    );
  const failures = pass ? describeFailures(pass) : [];
  if (pass && failures.length)
    return warn(
      `the pass of ${when(pass.started_at)} had failures. ${failures.join(" ")}`,
      "The warmer's `warm failed` log lines name the projects, and `forerunner explain ID` shows their queries. `forerunner warm --wait` tries them again.",
    );
  if (!namesProject(env))
    return warn(
      "Neither WARM_URL nor the profile has {project_id}, so the application cannot tell the project",
      "Put {project_id} or {project_number} in WARM_URL, or in the profile's warm.body or warm.jwt.claims. With only one tenant, this needs no change.",
    );
  return ok(pass ? `configured; last called by the pass of ${when(pass.started_at)}` : "configured; not called");
}

async function checkMisses({ env, now }: Host): Promise<Finding> {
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
