// What a forced request after each data load is worth, with the real handlers in front of the judge's cache.
// Each of 20 projects is loaded from three times a day to once in two days, which clears its cache. Results last a day, and
// hits are logged. The cron jobs are given every request, which a log without hits would not show them.
import { type Application, simulate } from "../judge/cache.ts";
import { type Ask, DAY, fleetAsks } from "../judge/fleet.ts";
import { irregularAsks } from "../judge/irregular.ts";
import { cronAfterLoads, type Load, loadsOf } from "../judge/loads.ts";
import { FIRST_DAY, SILENT_PROFILE } from "../support/judged.ts";
import { startLive } from "../support/live.ts";
import type { World } from "../support/world.ts";
import { type Row, row } from "./measure.ts";

/** Where each load empties its project's cache, results can be kept for long. */
const TTL = DAY;
const HISTORY_DAYS = 14;
/** The first of these is not scored, since it starts with nothing warm. */
const WARMED_DAYS = 4;
const WARMED_FROM = FIRST_DAY + HISTORY_DAYS * DAY;
const [FROM, UNTIL] = [WARMED_FROM + DAY, WARMED_FROM + WARMED_DAYS * DAY];

const PROFILE = { APPLICATION_JSON: JSON.stringify({ ...JSON.parse(SILENT_PROFILE.APPLICATION_JSON), fresh: TTL }) };

/** In seconds: what people waited for pages, and every computation. */
function scoreOf({ log, waited }: Pick<ReturnType<typeof simulate>, "log" | "waited">) {
  const computed = log.filter(({ time, tags }) => !tags.cache_hit && time >= FROM && time < UNTIL);
  return { waiting: waited(FROM, UNTIL).pages, load: computed.reduce((sum, { ms }) => sum + ms / 1000, 0) };
}

async function withForerunner(world: World, asks: Ask[], application: Application, told: Load[]) {
  await world.reset();
  const calls = told.map(({ at, project }) => ({
    at: at + 1,
    call: () => world.api("POST", `/projects/${encodeURIComponent(project)}/warm`, { force: true }),
  }));
  await using live = await startLive(world, asks, application, WARMED_FROM, PROFILE, calls);
  // One hour more, so that the log has all of the last one.
  await live.runUntil(UNTIL + 3600);
  return { ...scoreOf(live), note: `; WarmsMissed ${world.metrics.WarmsMissed ? "fired" : "silent"}` };
}

async function rowsOf(world: World, name: string, asks: Ask[]): Promise<Row[]> {
  const loads = loadsOf(asks, FIRST_DAY, UNTIL);
  const application: Application = { ttl: TTL, hits: "tagged", loads };
  const toCome = loads.filter(({ at }) => at >= WARMED_FROM);
  const withCron = (leastRequests: number) =>
    scoreOf(simulate(asks, application, cronAfterLoads(asks, toCome, leastRequests)));
  const policies = {
    "the cache alone": scoreOf(simulate(asks, application)),
    "the forecast alone": await withForerunner(world, asks, application, []),
    "the forecast and a forced request": await withForerunner(world, asks, application, toCome),
    "cron, last week's queries": withCron(1),
    "cron, those asked for twice": withCron(2),
  };
  const noCache = scoreOf(simulate(asks, { ttl: 0 }));
  return Object.entries(policies).map(([policy, { waiting, load, note = "" }]) =>
    row(
      `loads, ${name}: ${policy}`,
      "% waiting left",
      (100 * waiting) / noCache.waiting,
      null,
      undefined,
      `its load is ${(load / noCache.load).toFixed(2)} of that with no cache${note}`,
    ),
  );
}

export async function loads(world: World): Promise<Row[]> {
  const fleet = { seed: "loads benchmark", projects: 20, start: FIRST_DAY, days: HISTORY_DAYS + WARMED_DAYS };
  return [
    ...(await rowsOf(world, "offices", fleetAsks(fleet))),
    ...(await rowsOf(world, "irregular", irregularAsks(fleet))),
  ];
}
