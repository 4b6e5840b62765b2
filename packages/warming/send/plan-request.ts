// Plans the warms that the application has asked for, one project at a time, from the demand store.

import sql from "sql-template-tag";
import * as z from "zod";
import { attemptAll } from "../../runtime/errors.ts";
import type { Host } from "../../runtime/host.ts";
import { epochSeconds, floorTo, HOUR } from "../../runtime/time.ts";
import { learn } from "../forecast/learn.ts";
import { PASS_PERIOD } from "../forecast/timing.ts";
import type { Ttls } from "../forecast/ttl/ttls.ts";
import { readTtls } from "../forecast/ttl/ttls.ts";
import type { ConfiguredLog } from "../ingest/configured-log.ts";
import { lookbackStart } from "../ingest/spans.ts";
import type { DemandStore } from "../ingest/store.ts";
import { chooseProject } from "../select/choose.ts";
import type { StoredForecast } from "../select/forecasts.ts";
import { readForecast } from "../select/forecasts.ts";
import { asOf } from "../select/shape.ts";
import type { WarmingSettings } from "../settings.ts";
import { readWarmingSettings } from "../settings.ts";
import type { ListedWarm, Preview } from "./listing.ts";
import { listWarms, newWarm, previewOf } from "./listing.ts";
import type { OpenPass } from "./passes.ts";
import { requestedPass } from "./passes.ts";
import { planWarms } from "./plan.ts";
import { withAllKnown } from "./plan-inputs.ts";
import type { UnplannedRequest, WarmOptions } from "./requests.ts";
import { checkProject, checkRoom, markRequestPlanned } from "./requests.ts";
import { fitInto, readRoom } from "./room.ts";
import type { Warm } from "./warms.ts";
import { storeWarms, TURNS } from "./warms.ts";

export interface RequestPlanner {
  host: Host;
  store: DemandStore;
  log: ConfiguredLog;
}

/** What is the same for every project. */
interface Basis extends StoredForecast {
  store: DemandStore;
  settings: WarmingSettings;
  ttls: Ttls;
  now: Date;
}

async function readBasis({ host, store, log }: RequestPlanner): Promise<Basis> {
  const [settings, now] = [await readWarmingSettings(store.db), host.now()];
  const ttls = await readTtls(store.db, log.profile, settings);
  const unlearnt = {
    days: settings.DAYS,
    model: learn({ sample: [], hitsSeen: false }, epochSeconds(now), PASS_PERIOD),
  };
  return { store, settings, ttls, now, ...((await readForecast(store)) ?? unlearnt) };
}

/**
 * The project's `limit` likeliest variants, less those that are fresh. So a repeated request does not go further down the
 * list. With no forecast every chance is 0, and the plan's order, which is by demand, stands.
 */
async function planProject(basis: Basis, id: string, { force, limit }: WarmOptions): Promise<ListedWarm[]> {
  const { store, settings, ttls, now, days, model } = basis;
  const time = epochSeconds(now);
  const span: [number, number] = [lookbackStart(days, now), time];
  const chosen = await chooseProject(store, { settings, span, lookback: lookbackStart(settings.DAYS, now) }, id);
  const projects = [asOf(chosen, store.dates, time)];
  const known = await withAllKnown({ store, ttls, readAt: now, now, hasChanged: force }, projects);
  const plan = await planWarms([known], { kind: "requested", now: time, settings, model, forecastsReads: true });
  const likeliest = plan.toSorted((a, b) => b.read_chance - a.read_chance).slice(0, limit);
  const wanted = likeliest.filter(({ fresh_until }) => fresh_until <= time);
  return (await Array.fromAsync(listWarms([projects], wanted, now))).sort((a, b) => a.position - b.position);
}

/** What a request would send now. It records nothing. */
export async function previewRequest(planner: RequestPlanner, project: string, options: WarmOptions): Promise<Preview> {
  const basis = await readBasis(planner);
  const { store, settings, now, ttls } = basis;
  await checkProject(store.db, project, settings);
  const room = await readRoom(store.db, requestedPass(now), project, settings);
  checkRoom(room, settings, now);
  const warms = fitInto(room, await planProject(basis, project, options));
  return previewOf(warms, warms, ttls);
}

/**
 * A forced call replaces the request's unsent warms. A plain one only adds to them, since they may be an earlier forced
 * call's. `underWay` are the pass's warms that have been sent, and have no stored outcome yet.
 */
async function planRequest(basis: Basis, pass: OpenPass, request: UnplannedRequest, underWay: Warm[]): Promise<void> {
  const { store, settings, ttls } = basis;
  const { id, project_id, force, turn } = request;
  const kept = await store.db.inTurn(
    z.object({ variant_id: z.string() }),
    sql`
      delete from warms where request_id = ${id} and (outcome = 'over_budget' or ${force} and outcome is null)
        and position <> all(${underWay.map(({ position }) => position)}::int[])`,
    sql`select variant_id from warms where request_id = ${id} and outcome is null`,
  );
  // A warm that was sent before the data changed must be sent once more.
  const covered = new Set(force ? [] : [...underWay, ...kept].map(({ variant_id }) => variant_id));
  const wanted = (await planProject(basis, project_id, request)).filter(({ variant_id }) => !covered.has(variant_id));
  const room = await readRoom(store.db, { id: pass.id, time: floorTo(pass.started_at, HOUR) }, project_id, settings);
  const warms = fitInto(room, wanted).map((warm, place) => ({
    ...newWarm(warm),
    // Every request's first warm goes before any request's second, so that a long queue does not hold up a new one.
    position: place * TURNS + turn,
    request_id: id,
    ...(warm.fate === "over_budget" && { outcome: warm.fate, query: null }),
  }));
  await storeWarms(store.db, pass.id, warms);
  await markRequestPlanned(store.db, pass.id, request, ttls.logs_hits);
}

/** Only the pass's sender may call this, since only it knows which warms are under way. */
export async function planRequests(
  planner: RequestPlanner,
  pass: OpenPass,
  requests: UnplannedRequest[],
  underWay: Warm[],
): Promise<void> {
  const basis = await readBasis(planner);
  await attemptAll(...requests.map((request) => () => planRequest(basis, pass, request, underWay)));
}
