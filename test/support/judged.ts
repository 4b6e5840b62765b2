// Between the judge and the product: the judge's log as the product reads it, and the product's warms for the judge.

import { findForWarming } from "../../packages/assessment/warming/findings.ts";
import type { LogRow } from "../../packages/hosts/local/clickhouse-tables.ts";
import { stableFraction } from "../../packages/runtime/hash.ts";
import { fixSettings } from "../../packages/settings/settings.ts";
import { readSettings } from "../../packages/settings/store.ts";
import { checkProfile } from "../../packages/warming/application/profile.ts";
import { KIND } from "../../packages/warming/ingest/demand.ts";
import { findCache, type Hits } from "../../packages/warming/replay/find-cache.ts";
import { replayOf } from "../../packages/warming/replay/replay.ts";
import { measureShares } from "../../packages/warming/replay/savings.ts";
import { simulate as replayOver } from "../../packages/warming/replay/simulate.ts";
import type { Application, Logged, Warm } from "../judge/cache.ts";
import { simulate, truthOf } from "../judge/cache.ts";
import { type Ask, DAY } from "../judge/fleet.ts";
import type { World } from "./world.ts";

/** A Monday. */
export const FIRST_DAY = Date.UTC(2026, 2, 2) / 1000;

/** PostHog's tags, and no word on how long results last. */
export const SILENT_PROFILE = {
  APPLICATION_JSON: JSON.stringify({
    tag: { project: "team_id", query: "query", cache_hit: "cache_hit", ours: { request_name: "forerunner" } },
    warm: {
      body: { query: "{query}", name: "forerunner", refresh: "blocking" },
      forced: { refresh: "force_blocking" },
      cached: "is_cached",
    },
  }),
};

export const datedProfile = (...dates: string[]) => ({
  APPLICATION_JSON: JSON.stringify({ ...JSON.parse(SILENT_PROFILE.APPLICATION_JSON), dates }),
});

export const asRows = (log: Logged[], firstId = 0) =>
  log.map(
    ({ time, ms, tags }, n): LogRow => ({
      id: `q${firstId + n}`,
      time: time * 1000,
      comment: JSON.stringify(tags),
      ms,
    }),
  );

const variantIdOf = (project: string, query: object) => project + JSON.stringify(query);

const kindOf = ({ tags }: Logged) => (tags.cache_hit ? KIND.hit : tags.request_name ? KIND.warm : KIND.computed);

/** The judge's log as settling takes it. */
export function loggedByVariant(log: Logged[]) {
  const inOrder = log.toSorted((a, b) => a.time - b.time);
  const byVariant = Map.groupBy(inOrder, ({ tags }) => variantIdOf(tags.team_id, tags.query));
  return new Map(
    Array.from(byVariant, ([id, own]) => [id, { rows: own.map((row) => [row.time, kindOf(row)]), moves: false }]),
  );
}

/** The judge's requests as a replay takes them. */
export function asReplayLog(asks: Ask[], ttl: number, isForced = (ask: Ask) => !!ask.forced) {
  return [...Map.groupBy(asks, ({ project, query }) => variantIdOf(project, query))].map(([id, some]) => ({
    project_id: some[0].project,
    shape_id: id,
    variant_id: id,
    query: JSON.stringify(some[0].query),
    ttl,
    hides: 0,
    clock: null,
    dated_on: 0,
    draw: stableFraction(id),
    requests: some.map((ask) => ({
      time: Math.floor(ask.at),
      ms: ask.ms,
      wasComputed: true,
      // Asked only when the replay reaches this request, so the answer may depend on the warms before it.
      get isForced() {
        return isForced(ask);
      },
    })),
  }));
}

/**
 * The warms that a stage would make between two times. The planner meets every request, as a running application does,
 * but is told only of the misses unless `hitsSeen`.
 */
export async function liveWarms(
  asks: Ask[],
  {
    from,
    until,
    ttl,
    hitsSeen = false,
    settings = {},
  }: { from: number; until: number; ttl: number; hitsSeen?: boolean; settings?: object },
) {
  const log = asReplayLog(asks, ttl);
  const warms: (Warm & { variant_id: string; cost_ms: number; covered_until: number })[] = [];
  await replayOver(
    { log, hitsSeen, ttl, from, until, share: 1 },
    fixSettings({ WEB_ANALYTICS_WARMING_ENABLED: true, ...settings }).settings,
    {
      learnEvery: 86_400,
      onWarm: (at, { project_id, query, variant_id }, { cost_ms, fresh_until }) =>
        warms.push({
          at,
          project: project_id,
          query: JSON.parse(query),
          variant_id,
          cost_ms,
          covered_until: fresh_until,
        }),
    },
  );
  return warms;
}

/** What `savings` finds in the world's log of `days`, up to `until`. */
export async function replayLog(
  world: World,
  {
    until = world.time,
    untagged,
    ...question
  }: { days: number; until?: Date; untagged?: string; hits?: Hits; onWarm? },
) {
  const settings = await readSettings(world.db);
  const subject = { host: world.host, db: world.db, settings, assignments: [], has: { log: true }, untagged };
  const { replayed, unestimated } = await findForWarming(subject, { progress() {}, ...question }, until);
  if (!replayed) throw new Error(unestimated.reason);
  return replayed;
}

/** What `savings` claims of the application's log after `days`, and what its warms would truly have saved. */
export async function claimAndTruth(
  world: World,
  asks: Ask[],
  application: Application,
  days: number,
  earlier: Warm[] = [],
) {
  await world.clickhouse("TRUNCATE TABLE query_log");
  await world.addLog(asRows(simulate(asks, application, earlier).log));
  world.time = new Date((FIRST_DAY + days * DAY) * 1000);
  const warms: Warm[] = [];
  const found = await replayLog(world, {
    days,
    onWarm: ({ time, project_id, query }) =>
      warms.push({ at: time / 1000, project: project_id, query: JSON.parse(query) }),
  });
  const { savings } = found;
  const truth = truthOf(asks, application, warms, savings.from / 1000, savings.to / 1000);
  return { ...found, claim: savings.policies.find(({ in_force }) => in_force), truth };
}

/** The judge's log as a trace, with no ClickHouse. `fresh` is the profile's. */
export function traceOf(log: Logged[], days: number, fresh: number | object[] = []) {
  const variants = [...Map.groupBy(log, ({ tags }) => variantIdOf(tags.team_id, tags.query))].map(([id, own]) => ({
    project_id: own[0].tags.team_id,
    shape_id: id,
    variant_id: id,
    query: JSON.stringify(own[0].tags.query),
    dated_on: 0,
    draw: stableFraction(id),
    rows: own.map((row) => [row.time, kindOf(row), row.ms]),
  }));
  const profile = checkProfile("the test", { ...JSON.parse(SILENT_PROFILE.APPLICATION_JSON), fresh });
  const projects = new Set(variants.map(({ project_id }) => project_id)).size;
  const warmed_days = new Set(log.filter((row) => kindOf(row) === KIND.warm).map(({ time }) => Math.floor(time / DAY)))
    .size;
  return {
    profile,
    variants,
    until: FIRST_DAY + days * DAY,
    share: 1,
    projects,
    warmed_days,
    flaws: {},
    untagged: null,
  };
}

export const DEFAULT_SETTINGS = fixSettings({}).settings;

/** As `claimAndTruth`, but in memory, and for the settings in force alone. What does not fit is not simulated. */
export async function quickClaim(asks: Ask[], application: Application, days: number, stated?: number | object[]) {
  const trace = traceOf(simulate(asks, application).log, days, stated);
  const found = findCache(trace, DEFAULT_SETTINGS);
  if (found.fit?.fits === false) return found;
  const [replay, warms] = [replayOf(trace, found, DEFAULT_SETTINGS), []];
  const claim = await measureShares(replay, DEFAULT_SETTINGS, {
    progress() {},
    onWarm: (at, { project_id, query }) => warms.push({ at, project: project_id, query: JSON.parse(query) }),
  });
  return { ...found, claim, truth: truthOf(asks, application, warms, replay.from, replay.until) };
}
