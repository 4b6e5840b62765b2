// `forecast`: the warms' query time for 300 projects over 14 days, with a TTL of an hour and logged hits. Its baselines are
// the rule of clock-rule.ts and warming every hour, each tuned to save as much of users' query time.
// `savings`: how long that command takes on large files.
import { equal, ok } from "node:assert";
import { execFile } from "node:child_process";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { execute } from "../../packages/hosts/local/clickhouse-engine.ts";
import { percent } from "../../packages/presentation/words.ts";
import { epochSeconds } from "../../packages/runtime/time.ts";
import { withChanges } from "../../packages/settings/settings.ts";
import { simulate as replayOver } from "../../packages/warming/replay/simulate.ts";
import { HOURLY } from "../support/application.ts";
import { START } from "../support/clock.ts";
import { asLoggedVariants, fleetRequests, waitedFrom } from "../support/habits.ts";
import type { World } from "../support/world.ts";
import { clockRuleCost } from "./clock-rule.ts";
import { row, timed } from "./measure.ts";

const DAYS = 28;
const FIRST = epochSeconds(START) - DAYS * 86_400;

/** The forecast's query time, against that of the clock rule and of the hourly policy, each tuned to save as much. */
export async function forecast(world: World) {
  // A seed that was not used in developing the forecast.
  const requests = fleetRequests("benchmark", 300, FIRST, DAYS);
  const [log, from, until] = [asLoggedVariants(requests), FIRST + 14 * 86_400, epochSeconds(START)];
  const defaults = await world.set({
    WEB_ANALYTICS_WARMING_ENABLED: true,
    WEB_ANALYTICS_WARMING_FRESH_SECONDS: 3600,
  });
  const simulate = (changes: object, hitsSeen = true) =>
    replayOver({ log, hitsSeen, ttl: 3600, from, until, share: 1 }, withChanges(defaults, changes));
  const cold = waitedFrom(log, await simulate({ WEB_ANALYTICS_WARMING_ENABLED: false }), from);
  const score = (simulated: Awaited<ReturnType<typeof simulate>>) => ({
    saved: 1 - waitedFrom(log, simulated, from) / cold,
    cost: simulated.warm_ms / cold,
  });
  const [ours, unseen] = [score(await simulate({})), score(await simulate({}, false))];

  const hourly = async (count: number) =>
    score(
      await simulate({
        ...HOURLY,
        WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT: count,
        WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 1e9,
      }),
    );
  let [count, enough, tooFew] = [2, await hourly(1), await hourly(2)];
  ok(enough.saved >= ours.saved);
  while (tooFew.saved >= ours.saved) [enough, tooFew] = [tooFew, await hourly(++count)];
  // The count is a whole number, so the baseline is given the benefit of any mix of the two nearest.
  const baseline =
    tooFew.cost + ((enough.cost - tooFew.cost) * (ours.saved - tooFew.saved)) / (enough.saved - tooFew.saved);
  const note = `both save ${percent(ours.saved)} of the query time; with hits unseen, ours saves ${percent(unseen.saved)} for ${unseen.cost.toFixed(1)}`;
  const unit = "times users' query time";
  return [
    row(
      "forecast",
      unit,
      ours.cost,
      clockRuleCost(requests, ours.saved, from, until),
      undefined,
      `against the clock rule; ${note}`,
    ),
    row(
      "forecast: hourly",
      unit,
      ours.cost,
      baseline,
      3,
      `against hourly warming, between counts ${count - 1} and ${count}`,
    ),
  ];
}

/** The slowest case: a TTL that is none of the three that `savings` also replays. */
const TTL = ["--set", "WEB_ANALYTICS_WARMING_FRESH_SECONDS=7200"];

async function timeSavings(option: string, write: (path: string) => Promise<void>) {
  const dir = await mkdtemp(join(tmpdir(), "forerunner-"));
  const path = join(dir, "data");
  await write(path);
  const command = ["bin/forerunner.js", "savings", "--json", "--now", START.toISOString(), option, path, ...TTL];
  const { ms, result } = await timed(() => promisify(execFile)(process.execPath, command, { env: {} })).finally(() =>
    rm(dir, { recursive: true }),
  );
  return { ms, ...JSON.parse(result.stdout) };
}

/** The first `rows` requests, project by project, as CSV. */
function logOf(rows: number) {
  return async (path: string) => {
    async function* lines() {
      yield "event_time,query_duration_ms,log_comment\n";
      for (let [batch, left] = [0, rows]; left > 0; batch++) {
        const requests = fleetRequests(`log ${batch}`, 20, FIRST, DAYS)
          .sort((a, b) => a.project.localeCompare(b.project))
          .slice(0, left);
        left -= requests.length;
        yield requests
          .map(
            ({ time, ms, project, query }) =>
              `${time},${ms},"${JSON.stringify({ team_id: `${batch}${project}`, query }).replaceAll('"', '""')}"\n`,
          )
          .join("");
      }
    }
    await writeFile(path, lines());
  };
}

/** Seven in ten projects are quiet, with up to 70 events; the rest have 100 to 400. */
function eventsOf(projects: number) {
  return async (path: string) => {
    const { data } = await execute(
      `SELECT number AS team_id, toDateTime(${epochSeconds(START)}) - cityHash64(number, n) % 1200000 AS timestamp
      FROM numbers(${projects}) ARRAY JOIN range(if(number % 10 < 7, 1 + number % 70, 100 + number % 300)) AS n`,
      { format: "Parquet" },
    );
    await writeFile(path, data);
  };
}

export async function savings() {
  const [log, tenLogs] = [
    await timeSavings("--query-log", logOf(500_000)),
    await timeSavings("--query-log", logOf(5_000_000)),
  ];
  const [events, tenEvents] = [
    await timeSavings("--events", eventsOf(20_000)),
    await timeSavings("--events", eventsOf(200_000)),
  ];
  equal(`${events.scans.skipped} of ${events.scans.projects}, ${tenEvents.scans.skipped}`, "14000 of 20000, 140000");
  const growth = (large: number, small: number) => `ten times as many take ${(large / small).toFixed(1)} times as long`;
  return [
    row(
      "savings: warming",
      "ms",
      log.ms,
      45_000,
      1,
      `500,000 log rows, ${percent(log.warming.sampled_share)} replayed; ${growth(tenLogs.ms, log.ms)}, with ${percent(tenLogs.warming.sampled_share)} replayed`,
    ),
    row("savings: scans", "ms", events.ms, 60_000, 1, `20,000 projects; ${growth(tenEvents.ms, events.ms)}`),
  ];
}
