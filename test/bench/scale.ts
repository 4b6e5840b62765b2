// Warming's functions for a large fleet, each in a process of its own, on real PostgreSQL.
// Each of 24,000 projects has 17 queries of 1 KB and 8 weeks of requests, written straight into the store. Each function then
// has an hour of the log to read. Sizes are of newly written tables; a running stage also holds replaced rows until a vacuum.
// "Neon" is Neon's driver and HTTP protocol in front of the local PostgreSQL, with Neon's limit of 64 MB but no network.
import { deepStrictEqual, equal, ok } from "node:assert";
import sql from "sql-template-tag";
import { listen } from "../../packages/hosts/local/front.ts";
import { epochSeconds, floorTo, HOUR, MINUTE, plus } from "../../packages/runtime/time.ts";
import { readExtent } from "../../packages/warming/ingest/slices.ts";
import { lookbackStart } from "../../packages/warming/ingest/spans.ts";
import { connectStore } from "../../packages/warming/ingest/store.ts";
import { readPasses } from "../../packages/warming/payoff/totals.ts";
import { connectCache, fetchManifest } from "../../packages/warming/select/redis-copy.ts";
import { HOURLY } from "../support/application.ts";
import { haveWarmed } from "../support/demand.ts";
import type { World } from "../support/world.ts";
import { DATED } from "./busy-log.ts";
import { type Row, row, runApart, watchSizes } from "./measure.ts";
import { asEvent } from "./pass.ts";
import { storeFleet } from "./stored-fleet.ts";

const PROJECTS = 24_000;
/** Of its 17 queries, this many of the average project's are selected: 400,000 in all. */
const SHAPES_A_PROJECT = 400_000 / PROJECTS;
/** For a request to Neon, and for its answer. */
const NEON_BYTES = 64_000_000;

type Driver = "pg" | "Neon";
type Fleet = Awaited<ReturnType<typeof startFleet>>;

async function startFleet(world: World, projects: number, env: Record<string, string> = {}) {
  ok(process.env.TEST_POSTGRES_URL, "This benchmark needs a PostgreSQL server: run it with `npm run bench`.");
  await world.reset();
  const [{ name }] = await world.rows(sql`select current_database() as name`);
  const urls = { pg: new URL(name, process.env.TEST_POSTGRES_URL).href, Neon: world.host.env.DATABASE_URL };
  const connect = (driver: Driver) =>
    world.configure({
      WARM_URL: "http://127.0.0.1/never-called",
      WARM_TOKEN: "unused",
      // A stage's own time limit, in place of the local stack's long one.
      FORERUNNER_DATABASE_SECONDS: undefined,
      DATABASE_URL: urls[driver],
      ...env,
    });
  connect("pg");
  const shapes = Math.round(projects * SHAPES_A_PROJECT);
  await world.set({ WEB_ANALYTICS_WARMING_ENABLED: true, WEB_ANALYTICS_WARMING_MAX_SHAPES: shapes });
  await haveWarmed(world);
  return { ...(await storeFleet(world, projects, "APPLICATION_JSON" in env)), projects, shapes, connect };
}

async function storeSize(world: World, { projects, entries, texts }: Fleet, suffix = "") {
  const [{ ofDays, ofTexts }] = await world.rows(sql`
    select (pg_total_relation_size('demand_days') + pg_total_relation_size('demand_slices')) / 1e6::float8 as "ofDays",
      pg_total_relation_size('demand_texts') / 1e6::float8 as "ofTexts"`);
  const note = `${entries} entries in ${Math.round(ofDays)} MB, and ${texts} texts in ${Math.round(ofTexts)} MB, with indexes`;
  return row(`store of ${projects} projects${suffix}`, "MB", ofDays + ofTexts, null, undefined, note);
}

async function measure(world: World, name: string, file: string, event: object, limitSeconds: number | null) {
  const neon = { largest: 0, answers: 0 };
  watchSizes(world, (service, request, answer) => {
    world.calls.length = 0;
    if (service !== "postgres") return;
    neon.largest = Math.max(neon.largest, request, answer);
    neon.answers += answer;
  });
  const { megabytes, seconds, cpuSeconds } = await runApart(world, file, event);
  world.fault = undefined;
  ok(neon.largest <= NEON_BYTES, `${name}: a request to Neon, or its answer, had ${neon.largest} bytes`);
  const traffic = `Neon answered ${Math.round(neon.answers / 1e6)} MB; the largest request or answer had ${(neon.largest / 1e6).toFixed(1)} MB`;
  return [
    row(`${name}: memory`, "MB", megabytes, 512, 1, neon.answers ? traffic : ""),
    row(
      `${name}: time`,
      "s",
      seconds,
      limitSeconds,
      limitSeconds ? 1 : undefined,
      `${Math.round(cpuSeconds)} s of its own CPU`,
    ),
  ];
}

/** At the given minute, so many hours on. It has an hour of the log to ingest. */
async function runScheduled(world: World, fleet: Fleet, name: string, file: string, hours: number, minute: number) {
  world.time = plus(floorTo(world.time, HOUR), hours * HOUR + minute * MINUTE);
  await fleet.logLastHour();
  const rows = await measure(world, name, file, { time: world.time.toISOString() }, 180);
  // The warm planner only warns if its ingest fails.
  const now = plus(world.time, 5 * MINUTE);
  const { readUntil } = await readExtent(connectStore(world.host.env), lookbackStart(1, now), now);
  ok(readUntil >= epochSeconds(world.time), `${name} did not ingest the log`);
  return rows;
}

async function select(world: World, fleet: Fleet, name: string, hoursOn: number) {
  const rows = await runScheduled(world, fleet, name, "selector", hoursOn, 0);
  const { shapes, selected_at, unread_seconds } = await fetchManifest(connectCache(world.host));
  equal(selected_at, world.time.toISOString());
  equal(shapes, fleet.shapes);
  equal(unread_seconds, 0);
  return rows;
}

const lastPass = async (world: World) => (await readPasses(world.db, world.time, { limit: 1 }))[0];

async function plan(world: World, fleet: Fleet, name: string, hoursOn: number) {
  const { id } = await fetchManifest(connectCache(world.host));
  const [memory, time] = await runScheduled(world, fleet, name, "warm-planner", hoursOn, 5);
  equal((await fetchManifest(connectCache(world.host))).id, id);
  const { shapes } = await lastPass(world);
  ok(shapes > 0);
  return [memory, { ...time, note: `${time.note}; ${shapes} warms` }];
}

async function throughDrivers(world: World, fleet: Fleet, name: string, drivers: Driver[]) {
  const rows: Row[] = [];
  for (const [index, driver] of drivers.entries()) {
    fleet.connect(driver);
    // The second driver's turn comes when the first one's selection has expired.
    rows.push(...(await select(world, fleet, `${name}: selector, ${driver}`, index && 5)));
    equal((await fetchManifest(connectCache(world.host))).memory?.days, 56);
    rows.push(...(await plan(world, fleet, `${name}: warm planner, ${driver}`, 1)));
  }
  return rows;
}

export async function scale(world: World, projects = PROJECTS, drivers: Driver[] = ["pg", "Neon"]) {
  const small = await storeSize(world, await startFleet(world, 1000));
  const fleet = await startFleet(world, projects);
  return [small, await storeSize(world, fleet), ...(await throughDrivers(world, fleet, "scale", drivers))];
}

/** Every query has a date that moves. */
export async function scaleWithDates(world: World, projects = PROJECTS / 4) {
  const fleet = await startFleet(world, projects, DATED);
  const size = await storeSize(world, fleet, ", with dates");
  return [size, ...(await throughDrivers(world, fleet, `${fleet.shapes} shapes with dates`, ["Neon"]))];
}

/** The most that the selection can ask for: every shape is warmed each hour. A later planner also settles that pass. */
export async function scaleAllDue(world: World, projects = PROJECTS) {
  const application = await listen(() => Response.json({ is_cached: false }));
  const fleet = await startFleet(world, projects, { WARM_URL: `${application.url}/{project_id}` });
  fleet.connect("Neon");
  // At MIN_CHANCE 0 there is no memory, so it takes this lookback to count the same days.
  await world.set({ ...HOURLY, WEB_ANALYTICS_WARMING_DAYS: 56, WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 10_000_000 });
  await select(world, fleet, "all due: selector", 0);
  const planner = await plan(world, fleet, "all due: warm planner", 2);
  const damaged = await world.rows(sql`
    select from warms where not exists (select from demand_texts t where t.project_id = warms.project_id collate "C"
      and t.text_id = warms.variant_id collate "C" and t.text = warms.query) limit 1`);
  deepStrictEqual(damaged, []);

  world.advance(5 * MINUTE);
  const sender = await measure(world, "all due: sender", "warmer", asEvent("{}"), null);
  const { id, warmed } = await lastPass(world);
  equal(warmed, fleet.shapes);
  await application.close();

  const settling = await plan(world, fleet, "all due: warm planner, with a pass to settle", 2);
  equal((await world.rows(sql`select from warm_passes where id = ${id} and payoff is not null`)).length, 1);
  return [...planner, ...sender, ...settling];
}
