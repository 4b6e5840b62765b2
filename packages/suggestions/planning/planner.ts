import { randomUUID } from "node:crypto";
import sql from "sql-template-tag";
import * as z from "zod";
import { attemptAll } from "../../runtime/errors.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { floorTo, MINUTE } from "../../runtime/time.ts";
import { TICK_MINUTES } from "../../runtime/topology.ts";
import { countCosts } from "../budget.ts";
import type { Decider } from "../outcomes/outbox.ts";
import { publishRuns, sendOwed } from "../outcomes/outbox.ts";
import { candidates } from "../projects/eligibility.ts";
import type { ScanSettings } from "../settings.ts";
import { readScanSettings } from "../settings.ts";
import { readBacklog } from "./backlog.ts";
import { enforceRetention, sweep } from "./sweep.ts";

interface Tick {
  id: string;
  time: Date;
  scheduled: boolean;
}

/** Every delivery of one scheduled event gives the same tick. */
export function scheduledTick(eventTime: Date): Tick {
  const time = floorTo(eventTime, TICK_MINUTES * MINUTE);
  return { id: time.toISOString(), time, scheduled: true };
}

export function manualTick(now: Date): Tick {
  return { id: `manual-${randomUUID()}`, time: now, scheduled: false };
}

/** Sweeps, plans the tick unless it has been planned, and sends what is owed. Gives whether scans are on. */
export async function runTick(planner: Decider, tick: Tick): Promise<boolean> {
  const { host, db, publish } = planner;
  const settings = await readScanSettings(db);
  await sweep(host, db);
  await attemptAll(
    async () => {
      if (!settings.enabled) return;
      const picked = await planTick(db, tick, settings, host.now());
      host.log("info", "tick planned", { tick: tick.id, candidates: picked });
      await sendOwed(db, planner, sql`true`);
    },
    () => publishRuns(db, publish, sql`true`),
    async () => {
      if (!settings.enabled || !settings.max_children_per_tick) return;
      host.count("HoursOverdue", (await readBacklog(db, settings, host.now())).longest_overdue_hours);
    },
    () => countCosts(host, db),
    () => enforceRetention(db, host.now()),
  );
  return settings.enabled;
}

/** Stores the tick with its candidates: the first `max_children_per_tick` hold a slot, and the rest are its reserve. */
export async function planTick(db: Postgres, tick: Tick, settings: ScanSettings, now: Date): Promise<number> {
  const picked = await db.inTurn(
    z.unknown(),
    sql`delete from requests r using ticks t where r.state = 'reserve' and t.id = r.tick_id
      and ${tick.scheduled}::boolean and t.time < ${tick.time}`,
    sql`
      with tick as (
        insert into ticks (id, time, scheduled, settings)
        values (${tick.id}, ${tick.time}, ${tick.scheduled}, ${JSON.stringify(settings)})
        on conflict do nothing returning id
      )
      insert into requests (project_id, tick_id, position, tier, triggered_by, state, opened_at, send_owed)
      select c.id, ${tick.id}, c.position, c.tier, 'schedule', case when has_slot then 'checking' else 'reserve' end,
        case when has_slot then ${now}::timestamptz end, has_slot
      from ${candidates(settings, now)} c, lateral (select c.position <= ${settings.max_children_per_tick} as has_slot) slot
      where exists (select from tick)
        -- A tick that arrives after its successor has no reserve.
        and (has_slot or not exists (select from ticks later where later.scheduled and later.time > ${tick.time}))
      order by c.position
      returning position`,
  );
  return picked.length;
}
