// What the passes earned, beside what was forecast.

import sql from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY, floorTo, plus, SECOND } from "../../runtime/time.ts";
import { counted } from "../../runtime/words.ts";
import type { PassPayoff } from "../passes/settle.ts";
import { passPayoff } from "../passes/settle.ts";

/** With fewer withheld warms than this, or fewer misses among them, the holdout gives no figure. */
const LEAST_WITHHELD = 50;
const LEAST_MISSED = 5;
/** For 95%. */
const Z = 1.96;

type Interval = [low: number, high: number];

export interface Payoff {
  warms: number;
  query_seconds: number;
  forecast: { read: number; waiting_saved_seconds: number };
  /** Null when hits are not logged and too few warms were withheld to tell. Counted hits have no interval. */
  measured: {
    by: "hits" | "holdout";
    read: number;
    waiting_saved_seconds: number;
    read_interval: Interval | null;
    waiting_saved_interval: Interval | null;
  } | null;
  withheld: number;
}

/** Wilson's interval for a share seen in `count` cases. */
function intervalOf(share: number, count: number): Interval {
  const spread = Z * Math.sqrt((share * (1 - share)) / count + (Z / (2 * count)) ** 2);
  const [centre, scale] = [share + Z ** 2 / (2 * count), 1 + Z ** 2 / count];
  return [(centre - spread) / scale, (centre + spread) / scale];
}

export function sumPayoff(passes: PassPayoff[]): Payoff {
  const sum = (amount: (pass: PassPayoff) => number | undefined): number =>
    passes.reduce((total, pass) => total + (amount(pass) ?? 0), 0);
  const held = (key: keyof PassPayoff["withheld"]): number => sum(({ withheld }) => withheld[key]);
  const warms = sum((pass) => pass.warms);

  let measured: Payoff["measured"] = null;
  if (passes.every(({ counted }) => counted)) {
    const [read, saved] = [sum(({ counted }) => counted?.read), sum(({ counted }) => counted?.saved_ms)];
    measured = {
      by: "hits",
      read: read / (warms || 1),
      waiting_saved_seconds: saved / SECOND,
      read_interval: null,
      waiting_saved_interval: null,
    };
  } else if (held("count") >= LEAST_WITHHELD && held("missed") >= LEAST_MISSED) {
    const [read, costShare] = [held("missed") / held("count"), held("missed_ms") / held("cost_ms")];
    // A few costly queries count for much, which leaves fewer cases in effect.
    const [low, high] = intervalOf(costShare, held("cost_ms") ** 2 / held("cost_squares"));
    const [cost, carriedOn] = [sum((pass) => pass.cost_ms) / SECOND, sum((pass) => pass.carried_on_ms) / SECOND];
    measured = {
      by: "holdout",
      read,
      waiting_saved_seconds: costShare * cost,
      read_interval: intervalOf(read, held("count")),
      // A visit that spans two warms reads both, but would have missed only once. The holdout cannot see that.
      waiting_saved_interval: [low * (cost - carriedOn / 2), high * cost],
    };
  }
  return {
    warms,
    query_seconds: sum((pass) => pass.spent_ms) / SECOND,
    forecast: {
      read: sum((pass) => pass.forecast_read) / (warms || 1),
      waiting_saved_seconds: sum((pass) => pass.forecast_saved_ms) / SECOND,
    },
    measured,
    withheld: held("count"),
  };
}

export interface DailyPayoff {
  days: ({ day: string } & Payoff)[];
  /** Null until a pass has been settled. */
  total: Payoff | null;
}

/** For the last `days` UTC dates. */
export async function readPayoff(db: Postgres, days: number, now: Date): Promise<DailyPayoff> {
  const passes = await db.rows(
    z.object({ started_at: z.date(), payoff: passPayoff }),
    sql`select started_at, payoff from warm_passes where payoff is not null and started_at >= ${plus(floorTo(now, DAY), (1 - days) * DAY)} order by 1`,
  );
  const sumOf = (some: typeof passes): Payoff => sumPayoff(some.map(({ payoff }) => payoff));
  return {
    days: [...Map.groupBy(passes, ({ started_at }) => started_at.toISOString().slice(0, 10))].map(([day, some]) => ({
      day,
      ...sumOf(some),
    })),
    total: passes.length ? sumOf(passes) : null,
  };
}

export function payoffNote({ total }: DailyPayoff): string {
  if (!total) return "No pass has a payoff yet. It is known once the pass's results have expired.";
  if (total.measured?.by === "hits") return "Reads are counted from the cache hits in your log.";
  return total.measured
    ? `Hits are not logged, so reads are estimated from ${counted(total.withheld, "withheld warm")}, with 95% intervals.`
    : `Hits are not logged, and the holdout has too few samples for a figure: ${counted(total.withheld, "withheld warm")}, where it needs ${LEAST_WITHHELD}, with ${LEAST_MISSED} missed. Log hits, or raise WEB_ANALYTICS_WARMING_HOLDOUT_SHARE.`;
}
