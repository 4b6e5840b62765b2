// Once a pass's results have all expired, its payoff is known. The sums go into the pass's row, and its warms are
// removed. Where hits are logged, the log shows who read each warm; elsewhere holdout-days.ts measures whole days.

import sql from "sql-template-tag";
import * as z from "zod";
import { epochSeconds, SECOND } from "../../runtime/time.ts";
import { variantsSince } from "../demand/counts.ts";
import { streamWhole } from "../demand/end-mark.ts";
import { ENTRY } from "../demand/entries.ts";
import type { Reader } from "../demand/reader.ts";
import { openReader } from "../demand/reader.ts";
import { SEAL_SECONDS, SLICE } from "../demand/spans.ts";
import { BUCKET, hourOf, servesUntil, times } from "../forecast/history.ts";
import { PASS_PERIOD } from "../forecast/timing.ts";
import type { Selecting } from "../selection/make.ts";
import { readWarmingSettings } from "../settings.ts";

/** Each takes a short read of the log. More than one lets a backlog clear. */
const PASSES_AT_ONCE = 6;

/** Of the warms that were made. */
export const passPayoff = z.object({
  warms: z.number(),
  spent_ms: z.number(),
  forecast_read: z.number(),
  forecast_saved_ms: z.number(),
  /** Null where the application logs no hits. */
  counted: z.object({ read: z.number(), saved_ms: z.number() }).nullable(),
});
export type PassPayoff = z.infer<typeof passPayoff>;

const pastPass = z.object({ id: z.string(), started_at: z.date(), hits_seen: z.boolean() });
const pastWarm = z.object({
  variant_id: z.string(),
  chance: z.number(),
  cost_ms: z.number(),
  ms: z.number(),
  sent: z.number(),
  life: z.number(),
  covered_until: z.number(),
});
export type PastWarm = z.infer<typeof pastWarm>;

/** The times of users' requests for a variant, hits included, and whether its dates move. */
interface Requests {
  times: number[];
  moves: boolean;
}
type Asked = Map<string, Requests>;
const NEVER_ASKED: Requests = { times: [], moves: false };

/** The requests that would have missed a cache that nobody warms. */
function wouldMiss(asked: number[], life: number, moves: boolean): number[] {
  let expires = 0;
  return asked.filter((time) => {
    const misses = time >= expires;
    if (misses) expires = servesUntil(time, life, moves);
    return misses;
  });
}

/** A short-lived result is followed until the next pass. */
function followedUntil({ sent, life }: PastWarm): number {
  return sent + Math.max(life, PASS_PERIOD);
}

/**
 * How many fewer misses there were for this warm. It expires earlier than its reader's own result would have, so a
 * reload may miss that would otherwise have been a hit. That matters only where results last minutes.
 */
function missesSpared(warm: PastWarm, { times: asked, moves }: Requests): number {
  const { sent, life, covered_until, cost_ms } = warm;
  // A life starts when the computation ends. For a poller, those seconds decide whether its next request is a hit.
  const served = life + cost_ms / SECOND;
  // The warm before it has the credit for as long as its result lasted, if it was followed that far.
  const from = life < PASS_PERIOD ? sent : Math.max(sent, covered_until);
  const missesAmong = (some: number[]): number =>
    wouldMiss(some, served, moves).filter((time) => time >= from && time < followedUntil(warm)).length;
  return missesAmong(asked) - missesAmong(asked.filter((time) => time >= servesUntil(sent, served, moves)));
}

/** `asked` is undefined where hits are not logged. */
export function payoffOf(warms: PastWarm[], asked: Asked | undefined): PassPayoff {
  const sum = (amount: (warm: PastWarm) => number | boolean): number =>
    warms.reduce((total, warm) => total + Number(amount(warm)), 0);
  const requests = (warm: PastWarm): Requests => asked?.get(warm.variant_id) ?? NEVER_ASKED;
  const wasRead = (warm: PastWarm): boolean => {
    const { times, moves } = requests(warm);
    return times.some((time) => time >= warm.sent && time < servesUntil(warm.sent, warm.life, moves));
  };
  return {
    warms: warms.length,
    spent_ms: sum(({ ms }) => ms),
    forecast_read: sum(({ chance }) => chance),
    forecast_saved_ms: sum(({ chance, cost_ms }) => chance * cost_ms),
    counted: asked
      ? {
          read: sum(wasRead),
          saved_ms: sum((warm) => missesSpared(warm, requests(warm)) * warm.cost_ms),
        }
      : null,
  };
}

async function readAsked(reader: Reader, startedAt: Date, warms: PastWarm[], now: Date): Promise<Asked> {
  const asked: Asked = new Map(warms.map(({ variant_id }) => [variant_id, NEVER_ASKED]));
  const longestLife = warms.reduce((longest, { life }) => Math.max(longest, life), 0);
  const end = warms.reduce((latest, warm) => Math.max(latest, followedUntil(warm)), 0);
  // Whether a request would have missed depends on those before it.
  const from = hourOf(epochSeconds(startedAt) - 3 * longestLife) * BUCKET;
  const until = Math.ceil(end / SLICE) * SLICE;
  // The rollup keeps the first and last request of each slice, and a result that is shorter could fall between them.
  const exact = warms.some(({ life }) => life < SLICE) ? { ...reader, stored: "none" as const } : reader;
  const rows = streamWhole(
    reader.clickhouse,
    z.object({ project_id: z.string(), id: z.string(), dated_on: z.int(), asked: times }),
    {
      sql: `
      SELECT project_id, toString(variant_id) AS id, dated_on, arraySort(arrayDistinct(arrayFlatten(arrayMap(entry -> [${ENTRY.first}, ${ENTRY.last}], by_users)))) AS asked
      FROM (${await variantsSince(exact, from, now, { until, identity: "either" })})`,
      empty: "'', 0, []",
      seconds: 180,
    },
  );
  for await (const row of rows) if (asked.has(row.id)) asked.set(row.id, { times: row.asked, moves: row.dated_on > 0 });
  return asked;
}

export async function settlePasses({ host, db, log }: Selecting): Promise<void> {
  const settings = await readWarmingSettings(db);
  if (!settings.WEB_ANALYTICS_WARMING_ENABLED) return;
  const passes = await db.rows(
    pastPass,
    sql`
      select * from warm_passes pass
      where payoff is null and closed and (
        select max(sent_at + make_interval(secs => greatest(life_seconds, ${PASS_PERIOD}) + ${SEAL_SECONDS})) from warms
        where pass_id = pass.id and outcome = 'warmed'
      ) <= ${host.now()}
      order by started_at limit ${PASSES_AT_ONCE}`,
  );
  let reader: Reader | undefined;
  for (const pass of passes) {
    const warms = await db.rows(
      pastWarm,
      sql`
        select variant_id, chance, cost_ms, coalesce(ms, 0) as ms, floor(date_part('epoch', sent_at)) as sent, life_seconds as life,
          coalesce(date_part('epoch', covered_until), 0) as covered_until
        from warms where pass_id = ${pass.id} and outcome = 'warmed' and variant_id <> ''`,
    );
    let asked: Asked | undefined = pass.hits_seen ? new Map() : undefined;
    if (asked && warms.length) {
      reader ??= await openReader(log, db, settings);
      asked = await readAsked(reader, pass.started_at, warms, host.now());
    }
    await db.run(sql`
      with settled as (update warm_passes set payoff = ${JSON.stringify(payoffOf(warms, asked))} where id = ${pass.id} and payoff is null)
      delete from warms where pass_id = ${pass.id}`);
  }
}
