// The made-up month behind `report --sample`. Its runs are written directly, from a simple model: the busier a
// project, the likelier its scan finds something. All that the report concludes is then computed for real.

import sql from "sql-template-tag";
import { stableFraction as chance } from "../../../runtime/hash.ts";
import { DAY, DAY_SECONDS } from "../../../runtime/time.ts";
import type { Settings } from "../../../settings/settings.ts";
import { changeSettings } from "../../../settings/store.ts";
import { isQuiet, ruleInForce } from "../../../suggestions/checking/thresholds.ts";
import { upsertProjects } from "../../../suggestions/projects/upsert.ts";
import { withLongNames } from "../../../warming/settings.ts";
import { type EventRow, insertEvents, insertLog } from "../clickhouse-tables.ts";
import type { Stack } from "../stack.ts";
import { officeLog } from "./log.ts";
import { loadSimulatedPasses } from "./passes.ts";

const PROJECTS = 400;
const DAYS = 30;
/** The thresholds were off until this many days ago. */
const GATE_DAYS = 20;
const AUDIT_SHARE = 0.15;
const WITH_DASHBOARDS = 80;

const range = (length: number): number[] => Array.from({ length }, (_, index) => index);

function eventTimes(id: string, now: number): number[] {
  const isTrial = chance(`trial ${id}`) < 0.2;
  const perDay = isTrial ? 200 ** chance(`size ${id}`) : 6 * 40 ** chance(`size ${id}`);
  const shareOfDays = isTrial ? 0.3 * chance(`days ${id}`) : 0.45 + 0.55 * chance(`days ${id}`);
  return range(DAYS + 14).flatMap((day) =>
    chance(`on ${id} ${day}`) < shareOfDays
      ? range(Math.ceil(perDay * (0.5 + chance(`n ${id} ${day}`)))).map((n) => now - day * DAY - n)
      : [],
  );
}

/** The month goes by under the sample's own settings, which it gives as `before`. `changes` are then made to those. */
export async function loadSimulatedMonth(
  { host, db, embedded }: Stack,
  changes: Record<string, unknown>,
): Promise<Record<"settings" | "before", Settings>> {
  if (!embedded) throw new Error("The sample needs the embedded ClickHouse.");
  const settings = await changeSettings(
    db,
    withLongNames({
      audit_share: AUDIT_SHARE,
      min_events_in_window: 0,
      MAX_SHAPES: 200,
      // Most of a replay's work is to learn the forecast, which happens with each selection.
      SELECTION_TTL_SECONDS: DAY_SECONDS,
    }),
  );
  const now = host.now().getTime();
  const fleet = range(PROJECTS).map((n) => ({ id: String(n + 1), times: eventTimes(String(n + 1), now) }));

  const runs = fleet.flatMap(({ id, times }, n) =>
    range(DAYS)
      .filter((day) => day % 7 === n % 7)
      .reverse()
      .map((day) => {
        const at = now - day * DAY;
        const recent = times.filter((time) => time <= at && time >= at - 14 * DAY);
        const activity = { events: recent.length, days: new Set(recent.map((time) => Math.floor(time / DAY))).size };
        const gated = day < GATE_DAYS && isQuiet(activity, ruleInForce(settings));
        const audit = gated && chance(`audit ${id}`) < AUDIT_SHARE;
        const status = gated && !audit ? "skipped" : chance(`fail ${id} ${day}`) < 0.015 ? "failed" : "completed";
        const productive =
          status === "completed" &&
          chance(`find ${id} ${day}`) < (activity.days < 3 ? 0.3 : 0.98) / (1 + (55 / activity.events) ** 3);
        const items = productive ? 1 + Math.floor(3 * chance(`items ${id} ${day}`)) : 0;
        return { project: id, at: new Date(at), status, items, by: audit ? "audit" : "schedule" };
      }),
  );

  await upsertProjects(
    db,
    fleet.map(({ id }, place) => ({ place, project: { id, name: `Project ${id}`, ai_approved: true } })),
    "index",
    host.now(),
  );
  await insertEvents(
    embedded.database,
    fleet.map(({ id, times }) => times.map((time): EventRow => [id, time, "$pageview"])),
  );
  await insertLog(embedded.database, embedded.queryLog, [
    officeLog(
      fleet.slice(0, WITH_DASHBOARDS).map(({ id }) => id),
      host.now(),
    ),
  ]);
  await db.run(sql`
    with made as (
      insert into runs (id, project_id, requested_at, finished_at, status, suggestion_count, triggered_by)
      select gen_random_uuid(), project, at, at, status, items, by
      from json_to_recordset(${JSON.stringify(runs)}) as run(project text, at timestamptz, status text, items int, by text)
      returning *
    ), paid as (
      insert into scan_costs select id, finished_at, 0.25 + 0.06 * suggestion_count from made where status <> 'skipped'
    )
    insert into suggestions (project_id, skill_name, batch_id, position, hidden, accepted_from)
    select project_id, 'scout-' || seq, id, 1, true, id from made where suggestion_count > 2`);
  await loadSimulatedPasses(host, db, settings);
  return { settings: await changeSettings(db, changes), before: settings };
}
