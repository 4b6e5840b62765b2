// The sample's passes are those that a rehearsal of its log makes, settled as real ones are.

import sql from "sql-template-tag";
import { epochSeconds, SECOND } from "../../runtime/time.ts";
import type { Subject } from "../../settings/subject.ts";
import { connectQueryLog } from "../../warming/demand/query-log.ts";
import { openReader } from "../../warming/demand/reader.ts";
import { readRequests } from "../../warming/evidence/logged-requests.ts";
import { rehearse } from "../../warming/evidence/rehearsal.ts";
import type { Judgement } from "../../warming/forecast/due.ts";
import { hourOf } from "../../warming/forecast/history.ts";
import { type PastWarm, payoffOf } from "../../warming/passes/settle.ts";

export async function loadRehearsedPasses({ host, db, settings }: Subject): Promise<void> {
  const until = epochSeconds(host.now());
  const { WEB_ANALYTICS_WARMING_DAYS: days, WEB_ANALYTICS_WARMING_FRESH_SECONDS: fresh_seconds } = settings;
  const reader = await openReader(connectQueryLog(host.env), db, settings);
  const { variants: log } = await readRequests(reader, [until - 2 * days * 86_400, until], false);
  const judged = new Map<string, Judgement>();
  const warms: PastWarm[] = [];
  rehearse({ log, hitsSeen: true, from: until - days * 86_400, until, models: new Map() }, settings, {
    onJudged: (_, { variant_id }, judgement) => judged.set(variant_id, judgement),
    onWarm(sent, { variant_id }) {
      const { chance = 0, cost_ms = 0, fresh_until = 0 } = judged.get(variant_id) ?? {};
      warms.push({ variant_id, outcome: "warmed", chance, cost_ms, ms: cost_ms, sent, covered_until: fresh_until });
    },
  });
  const asked = new Map(log.map(({ variant_id, requests }) => [variant_id, requests.map(([time]) => time)]));
  const passes = [...Map.groupBy(warms, ({ sent }) => hourOf(sent))].map(([hour, made]) => ({
    at: new Date(hour * 3600 * SECOND),
    warmed: made.length,
    payoff: payoffOf({ fresh_seconds, hits_seen: true }, made, asked),
  }));
  await db.run(sql`
    insert into warm_passes (id, started_at, ends_at, shapes, warmed, payoff)
    select at::text, at, at, warmed, warmed, payoff
    from json_to_recordset(${JSON.stringify(passes)}) as pass(at timestamptz, warmed int, payoff jsonb)`);
}
