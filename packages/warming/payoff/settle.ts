// Once a pass's results have all expired, and the demand store is complete up to then, its payoff is known. The sums go
// into the pass's row, and its warms are removed.

import sql from "sql-template-tag";
import * as z from "zod";
import { inBatches } from "../../runtime/batches.ts";
import type { Host } from "../../runtime/host.ts";
import { inPages } from "../../runtime/pages.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { epochSeconds, HOUR_SECONDS, SECOND } from "../../runtime/time.ts";
import { cacheClock, hourOf } from "../forecast/history.ts";
import { PASS_PERIOD } from "../forecast/timing.ts";
import { readChanges } from "../ingest/changes.ts";
import { readExtent } from "../ingest/slices.ts";
import type { Span } from "../ingest/spans.ts";
import { lookbackStart, SLICE } from "../ingest/spans.ts";
import type { DemandStore } from "../ingest/store.ts";
import { readDemand } from "../ingest/store.ts";
import type { AskedVariant } from "../ingest/variants.ts";
import { possibleVariantsOf } from "../ingest/variants.ts";
import { readWarmingSettings } from "../settings.ts";
import type { Logged } from "./hits.ts";
import { followedUntil, missesSpared, wasRead } from "./hits.ts";
import { missesAmong, passMisses, wasMissed } from "./missed.ts";

/** How many passes one run settles. With more than one, a backlog can clear. */
const PASSES_AT_ONCE = 6;

/** Sums over the warms of a pass that computed a result. */
export const passPayoff = z.object({
  warms: z.number(),
  spent_ms: z.number(),
  forecast_read: z.number(),
  forecast_saved_ms: z.number(),
  /** Null where the application logs no hits. It is approximate if a result could fall between the times that the store keeps. */
  counted: z.object({ read: z.number(), saved_ms: z.number(), is_approximate: z.boolean().default(false) }).nullable(),
  /** Null unless the forecast chose the pass's warms. */
  missed: passMisses.nullable().default(null),
  /** What a release before 0.9 measured for the pass's whole day, by leaving some projects unwarmed. */
  holdout: z
    .object({ project_days: z.number(), spared_seconds: z.number(), low_seconds: z.number(), high_seconds: z.number() })
    .optional(),
});
type PassPayoff = z.infer<typeof passPayoff>;

const pastPass = z.object({ id: z.string(), started_at: z.date(), hits_seen: z.boolean(), by_forecast: z.boolean() });
type PastPass = z.infer<typeof pastPass>;

const pastWarm = z.object({
  position: z.number(),
  project_id: z.string(),
  variant_id: z.string(),
  chance: z.number(),
  cost_ms: z.number(),
  ms: z.number(),
  planned: z.number(),
  sent: z.number(),
  ttl: z.number(),
  clock: cacheClock.nullable(),
  covered_until: z.number(),
});
export type PastWarm = Omit<z.infer<typeof pastWarm>, "position">;

const NEVER_ASKED: Logged = { rows: [], moves: false };

/** `logged` is by variant. */
export function payoffOf(
  warms: PastWarm[],
  logged: Map<string, Logged>,
  { hits_seen, by_forecast }: Pick<PastPass, "hits_seen" | "by_forecast">,
): PassPayoff {
  const sum = (amount: (warm: PastWarm) => number | boolean): number =>
    warms.reduce((total, warm) => total + Number(amount(warm)), 0);
  const around = (warm: PastWarm): Logged => logged.get(warm.variant_id) ?? NEVER_ASKED;
  return {
    warms: warms.length,
    spent_ms: sum(({ ms }) => ms),
    forecast_read: sum(({ chance }) => chance),
    forecast_saved_ms: sum(({ chance, cost_ms }) => chance * cost_ms),
    counted: hits_seen
      ? {
          read: sum((warm) => wasRead(warm, around(warm))),
          saved_ms: sum((warm) => missesSpared(warm, around(warm)) * warm.cost_ms),
          is_approximate: warms.some(({ ttl }) => ttl < SLICE),
        }
      : null,
    missed: by_forecast ? missesAmong(warms.filter((warm) => wasMissed(warm, around(warm)))) : null,
  };
}

function loggedOf({ entries, dated_on }: AskedVariant, changes: number[]): Logged {
  const rows = entries.flatMap(({ first, last, kind }) =>
    [...new Set([first, last])].map((time): [number, number] => [time, kind]),
  );
  return { rows: rows.sort((a, b) => a[0] - b[0] || a[1] - b[1]), moves: dated_on > 0, changes };
}

async function readLogged(
  store: DemandStore,
  { started_at }: PastPass,
  warms: PastWarm[],
): Promise<Map<string, Logged>> {
  const longestTtl = warms.reduce((longest, { ttl }) => Math.max(longest, ttl), 0);
  // Whether a request would have missed depends on those before it.
  const span: Span = [
    hourOf(epochSeconds(started_at) - 3 * longestTtl) * HOUR_SECONDS,
    warms.reduce((latest, warm) => Math.max(latest, followedUntil(warm)), 0),
  ];
  const warmed = new Set(warms.map(({ variant_id }) => variant_id));
  const logged = new Map<string, Logged>();
  for await (const projects of inBatches(new Set(warms.map(({ project_id }) => project_id)), { count: 1000 })) {
    const changesOf = await readChanges(store.db, projects, new Date(span[1] * SECOND), span[0]);
    for await (const project of readDemand(store, span, projects)) {
      // In whole seconds, as the warms' times are. A forced warm may follow its change within the second.
      const changes = changesOf(project.project_id).map(Math.floor);
      for (const [id, variant] of possibleVariantsOf(project, store.dates))
        if (warmed.has(id)) logged.set(id, loggedOf(variant, changes));
    }
  }
  return logged;
}

async function readWarmed(db: Postgres, { id, started_at }: PastPass): Promise<PastWarm[]> {
  const pages = inPages(
    db,
    pastWarm,
    (last) => sql`
      select position, project_id, variant_id, chance, cost_ms, coalesce(ms, 0) as ms, floor(date_part('epoch', sent_at)) as sent,
        life_seconds as ttl, clock, coalesce(date_part('epoch', covered_until), 0) as covered_until,
        ${epochSeconds(started_at)}::float8 as planned, 0 as bytes
      from warms where pass_id = ${id} and outcome = 'warmed' and variant_id <> '' and position > ${last?.position ?? -1}
      order by position`,
  );
  return (await Array.fromAsync(pages)).flat();
}

/** Two planners may settle one pass. Only the one that stores its payoff counts it. */
async function storePayoff(host: Host, db: Postgres, { id }: PastPass, payoff: PassPayoff): Promise<void> {
  const settled = await db.rows(
    z.unknown(),
    sql`
      with removed as (delete from warms where pass_id = ${id} and request_id is null)
      update warm_passes set payoff = ${JSON.stringify(payoff)}, settled_at = ${host.now()} where id = ${id} and payoff is null returning id`,
  );
  if (!settled.length) return;
  // A pass can cause more misses than it prevents, but a metric's counter must not fall.
  host.count("WarmSecondsSpared", Math.max(payoff.counted?.saved_ms ?? 0, 0) / SECOND);
  host.count("WarmSecondsMissed", (payoff.missed?.ms ?? 0) / SECOND);
}

export async function settlePasses({ host, store }: { host: Host; store: DemandStore }): Promise<void> {
  const { db } = store;
  const settings = await readWarmingSettings(db);
  if (!settings.WARMING_ENABLED) return;
  const { completeUntil } = await readExtent(store, lookbackStart(settings.DAYS, host.now()), host.now());
  const passes = await db.rows(
    pastPass,
    sql`
      select id, started_at, hits_seen, by_forecast
      from warm_passes pass, lateral (
        select max(sent_at + make_interval(secs => greatest(life_seconds, ${PASS_PERIOD}))) as expiry from warms
        where pass_id = pass.id and outcome = 'warmed'
      ) last
      where payoff is null and closed and last.expiry <= to_timestamp(${completeUntil})
      order by started_at limit ${PASSES_AT_ONCE}`,
  );
  for (const pass of passes) {
    const warms = await readWarmed(db, pass);
    await storePayoff(host, db, pass, payoffOf(warms, await readLogged(store, pass, warms), pass));
  }
}
