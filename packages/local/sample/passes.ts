// The sample's passes are those that a rehearsal of its log makes, settled as real ones are.

import sql from "sql-template-tag";
import { epochSeconds, SECOND } from "../../runtime/time.ts";
import type { Subject } from "../../settings/subject.ts";
import { connectQueryLog } from "../../warming/demand/query-log.ts";
import { openReader } from "../../warming/demand/reader.ts";
import type { Span } from "../../warming/demand/spans.ts";
import { readRequests } from "../../warming/evidence/logged-requests.ts";
import { rehearse } from "../../warming/evidence/rehearsal.ts";
import { readLives } from "../../warming/lives/lives.ts";
import { type PastWarm, payoffOf } from "../../warming/passes/settle.ts";

export async function loadRehearsedPasses({ host, db, settings }: Subject): Promise<void> {
  const until = epochSeconds(host.now());
  const lookback = settings.WEB_ANALYTICS_WARMING_DAYS * 86_400;
  const reader = await openReader(connectQueryLog(host.env), db, settings);
  const lives = await readLives(db, reader.profile, settings);
  const span: Span = [until - 2 * lookback, until];
  const { variants: log } = await readRequests(reader, { span, lives, keepTexts: false, isTakenAsWhole: true });
  const life = lives.usual.life_seconds;
  const warms: PastWarm[] = [];
  await rehearse(
    { log, hitsSeen: true, life, from: until - lookback, until, models: new Map(), forecastsReads: true },
    settings,
    {
      onWarm(sent, { variant_id }, { read_chance: chance, cost_ms, life, fresh_until }) {
        warms.push({
          variant_id,
          chance,
          cost_ms,
          ms: cost_ms,
          sent,
          life,
          covered_until: fresh_until,
        });
      },
    },
  );
  const asked = new Map(
    log.map(({ variant_id, requests }) => [variant_id, { times: requests.map(({ time }) => time), moves: false }]),
  );
  const passes = [...Map.groupBy(warms, ({ sent }) => sent)].map(([sent, made]) => ({
    at: new Date(sent * SECOND),
    warmed: made.length,
    payoff: payoffOf(made, asked),
  }));
  await db.run(sql`
    insert into warm_passes (id, started_at, ends_at, shapes, warmed, payoff, closed)
    select at::text, at, at, warmed, warmed, payoff, true
    from json_to_recordset(${JSON.stringify(passes)}) as pass(at timestamptz, warmed int, payoff jsonb)`);
}
