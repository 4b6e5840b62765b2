// Once a pass's results have all expired, its payoff is known. The sums go into the pass's row, and its warms are
// removed. Where hits are logged, hits.ts counts what each warm spared; elsewhere holdout-days.ts measures whole days.

import sql from "sql-template-tag";
import * as z from "zod";
import { epochSeconds, HOUR_SECONDS, plus, SECOND } from "../../runtime/time.ts";
import { cacheClock, hourOf } from "../forecast/history.ts";
import { PASS_PERIOD } from "../forecast/timing.ts";
import { variantsSince } from "../ingest/counts.ts";
import { streamWhole } from "../ingest/end-mark.ts";
import { ENTRY } from "../ingest/entries.ts";
import type { Reader } from "../ingest/reader.ts";
import { openReader } from "../ingest/reader.ts";
import { SEAL_SECONDS, SLICE } from "../ingest/spans.ts";
import type { Selecting } from "../select/make-selection.ts";
import { readWarmingSettings } from "../settings.ts";
import type { Logged } from "./hits.ts";
import { followedUntil, missesSpared, wasRead } from "./hits.ts";
import { missesAmong, passMisses } from "./missed.ts";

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
  /** Null unless the pass went by the forecast, and the log was read for its misses. */
  missed: passMisses.nullable().default(null),
});
export type PassPayoff = z.infer<typeof passPayoff>;

const pastPass = z.object({
  id: z.string(),
  started_at: z.date(),
  hits_seen: z.boolean(),
  has_misses_counted: z.boolean(),
});
const pastWarm = z.object({
  project_id: z.string(),
  variant_id: z.string(),
  chance: z.number(),
  cost_ms: z.number(),
  ms: z.number(),
  planned: z.number(),
  sent: z.number(),
  life: z.number(),
  clock: cacheClock.nullable(),
  covered_until: z.number(),
  missed: z.boolean(),
});
export type PastWarm = z.infer<typeof pastWarm>;

/** By variant. */
type Asked = Map<string, Logged>;
const NEVER_ASKED: Logged = { rows: [], moves: false };

/** `asked` is undefined where hits are not logged. */
export function payoffOf(warms: PastWarm[], asked: Asked | undefined, hasMissesCounted = false): PassPayoff {
  const sum = (amount: (warm: PastWarm) => number | boolean): number =>
    warms.reduce((total, warm) => total + Number(amount(warm)), 0);
  const requests = (warm: PastWarm): Logged => asked?.get(warm.variant_id) ?? NEVER_ASKED;
  return {
    warms: warms.length,
    spent_ms: sum(({ ms }) => ms),
    forecast_read: sum(({ chance }) => chance),
    forecast_saved_ms: sum(({ chance, cost_ms }) => chance * cost_ms),
    counted: asked
      ? {
          read: sum((warm) => wasRead(warm, requests(warm))),
          saved_ms: sum((warm) => missesSpared(warm, requests(warm)) * warm.cost_ms),
        }
      : null,
    missed: hasMissesCounted ? missesAmong(warms) : null,
  };
}

async function readAsked(reader: Reader, startedAt: Date, warms: PastWarm[], now: Date): Promise<Asked> {
  const asked: Asked = new Map(warms.map(({ variant_id }) => [variant_id, NEVER_ASKED]));
  const longestLife = warms.reduce((longest, { life }) => Math.max(longest, life), 0);
  const end = warms.reduce((latest, warm) => Math.max(latest, followedUntil(warm)), 0);
  // Whether a request would have missed depends on those before it.
  const from = hourOf(epochSeconds(startedAt) - 3 * longestLife) * HOUR_SECONDS;
  const until = Math.ceil(end / SLICE) * SLICE;
  // The rollup keeps the first and last request of each slice, and a result that is shorter could fall between them.
  const exact = warms.some(({ life }) => life < SLICE) ? { ...reader, stored: "none" as const } : reader;
  const rows = streamWhole(
    reader.clickhouse,
    z.object({
      project_id: z.string(),
      id: z.string(),
      dated_on: z.int(),
      logged: z.array(z.tuple([z.int(), z.int()])),
    }),
    {
      name: "hits",
      sql: `
      SELECT project_id, toString(variant_id) AS id, dated_on,
        arraySort(arrayDistinct(arrayFlatten(arrayMap(entry -> [(${ENTRY.first}, ${ENTRY.kind}), (${ENTRY.last}, ${ENTRY.kind})], entries)))) AS logged
      FROM (${await variantsSince(exact, from, now, { until, identity: "either" })})`,
      empty: "'', 0, []",
      seconds: 180,
    },
  );
  for await (const row of rows) if (asked.has(row.id)) asked.set(row.id, { rows: row.logged, moves: row.dated_on > 0 });
  return asked;
}

export async function settlePasses({ host, db, log }: Selecting): Promise<void> {
  const settings = await readWarmingSettings(db);
  if (!settings.WARMING_ENABLED) return;
  const passes = await db.rows(
    pastPass,
    sql`
      select id, started_at, hits_seen,
        by_forecast and exists (select from warm_passes where counted_misses and started_at >= last.expiry) as has_misses_counted
      from warm_passes pass, lateral (
        select max(sent_at + make_interval(secs => greatest(life_seconds, ${PASS_PERIOD}))) as expiry from warms
        where pass_id = pass.id and outcome = 'warmed'
      ) last
      where payoff is null and closed and last.expiry <= ${plus(host.now(), -SEAL_SECONDS * SECOND)}
      order by started_at limit ${PASSES_AT_ONCE}`,
  );
  let reader: Reader | undefined;
  for (const pass of passes) {
    const warms = await db.rows(
      pastWarm,
      sql`
        select project_id, variant_id, chance, cost_ms, coalesce(ms, 0) as ms, floor(date_part('epoch', sent_at)) as sent, life_seconds as life, clock,
          coalesce(date_part('epoch', covered_until), 0) as covered_until, missed, ${epochSeconds(pass.started_at)}::float8 as planned
        from warms where pass_id = ${pass.id} and outcome = 'warmed' and variant_id <> ''`,
    );
    let asked: Asked | undefined = pass.hits_seen ? new Map() : undefined;
    if (asked && warms.length) {
      reader ??= await openReader(log, db, settings);
      asked = await readAsked(reader, pass.started_at, warms, host.now());
    }
    const payoff = JSON.stringify(payoffOf(warms, asked, pass.has_misses_counted));
    await db.run(sql`
      with settled as (update warm_passes set payoff = ${payoff}, settled_at = ${host.now()} where id = ${pass.id} and payoff is null)
      delete from warms where pass_id = ${pass.id}`);
  }
}
