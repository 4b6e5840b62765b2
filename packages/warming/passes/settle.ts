// Once a pass's results have all expired, the log shows what became of them. The sums go into the pass's row, and
// its warms are removed.

import sql from "sql-template-tag";
import * as z from "zod";
import { epochSeconds } from "../../runtime/time.ts";
import { readHistories } from "../demand/histories.ts";
import type { Reader } from "../demand/reader.ts";
import { openReader } from "../demand/reader.ts";
import { SEAL_SECONDS, SLICE } from "../demand/spans.ts";
import { BUCKET, hourOf } from "../forecast/history.ts";
import type { Selecting } from "../selection/make.ts";
import { readWarmingSettings } from "../settings.ts";

/** Each takes a short read of the log. More than one lets a backlog clear. */
const PASSES_AT_ONCE = 6;

export const passPayoff = z.object({
  /** Of the warms that were made: how many, the query time, and what they would have cost their readers. */
  warms: z.number(),
  spent_ms: z.number(),
  cost_ms: z.number(),
  /** The cost of those that only carried on a result that was still fresh. */
  carried_on_ms: z.number(),
  forecast_read: z.number(),
  forecast_saved_ms: z.number(),
  /** Null where the application logs no hits. */
  counted: z.object({ read: z.number(), saved_ms: z.number() }).nullable(),
  /** Of those that were withheld: how many, how many a user then missed, and the same weighted by cost. */
  withheld: z.object({
    count: z.number(),
    missed: z.number(),
    cost_ms: z.number(),
    missed_ms: z.number(),
    cost_squares: z.number(),
  }),
});
export type PassPayoff = z.infer<typeof passPayoff>;

const pastPass = z.object({ id: z.string(), started_at: z.date(), hits_seen: z.boolean() });
const pastWarm = z.object({
  variant_id: z.string(),
  outcome: z.enum(["warmed", "withheld"]),
  chance: z.number(),
  cost_ms: z.number(),
  ms: z.number(),
  sent: z.number(),
  life: z.number(),
  covered_until: z.number(),
});
export type PastWarm = z.infer<typeof pastWarm>;

/** The requests that would have missed a cache that nobody warms. */
function wouldMiss(asked: number[], life: number): number[] {
  let expires = 0;
  return asked.filter((time) => {
    const misses = time >= expires;
    if (misses) expires = time + life;
    return misses;
  });
}

export function payoffOf(hitsSeen: boolean, warms: PastWarm[], asked: Map<string, number[]>): PassPayoff {
  const { warmed = [], withheld = [] } = Object.groupBy(warms, ({ outcome }) => outcome);
  const sum = (some: PastWarm[], amount: (warm: PastWarm) => number | boolean): number =>
    some.reduce((total, warm) => total + Number(amount(warm)), 0);
  const requests = (warm: PastWarm): number[] => asked.get(warm.variant_id) ?? [];
  const anyBetween = (times: number[], from: number, { sent, life }: PastWarm): boolean =>
    times.some((time) => time >= from && time < sent + life);
  /** Until then, the result before it would have served. */
  const neededFrom = (warm: PastWarm): number => Math.max(warm.sent, warm.covered_until);
  const missed = withheld.filter((warm) => anyBetween(requests(warm), neededFrom(warm), warm));
  return {
    warms: warmed.length,
    spent_ms: sum(warmed, ({ ms }) => ms),
    cost_ms: sum(warmed, ({ cost_ms }) => cost_ms),
    carried_on_ms: sum(warmed, ({ cost_ms, covered_until, sent }) => covered_until > sent - 300 && cost_ms),
    forecast_read: sum(warmed, ({ chance }) => chance),
    forecast_saved_ms: sum(warmed, ({ chance, cost_ms }) => chance * cost_ms),
    counted: hitsSeen
      ? {
          read: sum(warmed, (warm) => anyBetween(requests(warm), warm.sent, warm)),
          saved_ms: sum(
            warmed,
            (warm) => anyBetween(wouldMiss(requests(warm), warm.life), neededFrom(warm), warm) && warm.cost_ms,
          ),
        }
      : null,
    withheld: {
      count: withheld.length,
      missed: missed.length,
      cost_ms: sum(withheld, ({ cost_ms }) => cost_ms),
      missed_ms: sum(missed, ({ cost_ms }) => cost_ms),
      cost_squares: sum(withheld, ({ cost_ms }) => cost_ms ** 2),
    },
  };
}

export async function settlePasses({ host, db, log }: Selecting): Promise<void> {
  const settings = await readWarmingSettings(db);
  if (!settings.WEB_ANALYTICS_WARMING_ENABLED) return;
  const passes = await db.rows(
    pastPass,
    sql`
      select * from warm_passes pass
      where payoff is null and closed and (
        select max(sent_at + make_interval(secs => life_seconds + ${SEAL_SECONDS})) from warms
        where pass_id = pass.id and outcome in ('warmed', 'withheld')
      ) <= ${host.now()}
      order by started_at limit ${PASSES_AT_ONCE}`,
  );
  let reader: Reader | undefined;
  for (const pass of passes) {
    const warms = await db.rows(
      pastWarm,
      sql`
        select variant_id, outcome, chance, cost_ms, coalesce(ms, 0) as ms, floor(date_part('epoch', sent_at)) as sent, life_seconds as life,
          coalesce(date_part('epoch', covered_until), 0) as covered_until
        from warms where pass_id = ${pass.id} and outcome in ('warmed', 'withheld') and variant_id <> ''`,
    );
    const asked = new Map(warms.map(({ variant_id }): [string, number[]] => [variant_id, []]));
    const longestLife = warms.reduce((longest, { life }) => Math.max(longest, life), 0);
    const lastExpiry = warms.reduce((latest, { sent, life }) => Math.max(latest, sent + life), 0);
    // Whether a request would have missed depends on those before it.
    const from = hourOf(epochSeconds(pass.started_at) - (pass.hits_seen ? 3 * longestLife : 0)) * BUCKET;
    const until = Math.ceil(lastExpiry / SLICE) * SLICE;
    if (warms.length) {
      reader ??= await openReader(log, db, settings);
      for await (const { variants } of readHistories(reader, from, host.now(), until)) {
        for (const [id, history] of variants) if (asked.has(id)) asked.set(id, history.asked);
      }
    }
    await db.run(sql`
      with settled as (update warm_passes set payoff = ${JSON.stringify(payoffOf(pass.hits_seen, warms, asked))} where id = ${pass.id} and payoff is null)
      delete from warms where pass_id = ${pass.id}`);
  }
}
