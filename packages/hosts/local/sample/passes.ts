// The sample's passes are those that a replay of its log makes, settled as real ones are.

import sql from "sql-template-tag";
import type { Host } from "../../../runtime/host.ts";
import type { Postgres } from "../../../runtime/postgres.ts";
import { DAY_SECONDS, epochSeconds, SECOND } from "../../../runtime/time.ts";
import { KIND } from "../../../warming/ingest/demand.ts";
import { connectQueryLog } from "../../../warming/ingest/query-log.ts";
import { openReader } from "../../../warming/ingest/reader.ts";
import type { Span } from "../../../warming/ingest/spans.ts";
import { readTrace } from "../../../warming/ingest/trace.ts";
import type { Logged } from "../../../warming/payoff/hits.ts";
import { type PastWarm, payoffOf } from "../../../warming/payoff/settle.ts";
import { findCache } from "../../../warming/replay/find-cache.ts";
import { replayOf } from "../../../warming/replay/replay.ts";
import { simulate } from "../../../warming/replay/simulate.ts";
import type { WarmingSettings } from "../../../warming/settings.ts";

export async function loadSimulatedPasses(host: Host, db: Postgres, settings: WarmingSettings): Promise<void> {
  const until = epochSeconds(host.now());
  const lookback = settings.DAYS * DAY_SECONDS;
  const reader = await openReader(connectQueryLog(host.env), db, settings);
  const span: Span = [until - 2 * lookback, until];
  const trace = await readTrace(reader, span);
  const replay = replayOf(trace, findCache(trace, settings, {}, "seen"), settings, "seen");
  const warms: PastWarm[] = [];
  const logged = new Map(
    replay.log.map(({ variant_id }): [string, Logged] => [variant_id, { rows: [], moves: false }]),
  );
  await simulate({ ...replay, from: until - lookback }, settings, {
    forecastsReads: true,
    onRequest: (time, { variant_id }, isHit) =>
      logged.get(variant_id)?.rows.push([time, isHit ? KIND.hit : KIND.computed]),
    onWarm(sent, { project_id, variant_id }, { read_chance: chance, cost_ms, ttl, fresh_until }) {
      logged.get(variant_id)?.rows.push([sent, KIND.warm]);
      warms.push({
        project_id,
        variant_id,
        chance,
        cost_ms,
        ms: cost_ms,
        planned: sent,
        sent,
        ttl,
        clock: null,
        covered_until: fresh_until,
      });
    },
  });
  const passes = [...Map.groupBy(warms, ({ sent }) => sent)].map(([sent, made]) => ({
    at: new Date(sent * SECOND),
    warmed: made.length,
    payoff: payoffOf(made, logged, { hits_seen: true, by_forecast: false }),
  }));
  await db.run(sql`
    insert into warm_passes (id, started_at, ends_at, shapes, warmed, spent_ms, payoff, closed)
    select at::text, at, at, warmed, warmed, (payoff ->> 'spent_ms')::float8, payoff, true
    from json_to_recordset(${JSON.stringify(passes)}) as pass(at timestamptz, warmed int, payoff jsonb)`);
}
