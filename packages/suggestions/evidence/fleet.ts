// The projects that ticks would consider under some settings, and which of them are quiet.

import sql from "sql-template-tag";
import * as z from "zod";
import { ServiceError } from "../../runtime/errors.ts";
import { wholeNumber } from "../../runtime/json.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY } from "../../runtime/time.ts";
import type { Activity, Treatment } from "../checking/thresholds.ts";
import { isAudited, treatmentOf } from "../checking/thresholds.ts";
import { isEligible, isUnseen, lacksViews, roots } from "../projects/eligibility.ts";
import type { EventsTable } from "../projects/events-table.ts";
import { inWindow } from "../projects/events-table.ts";
import { familyIds } from "../projects/projects.ts";
import type { ScanSettings } from "../settings.ts";
import { MONTH_DAYS } from "./bill.ts";

const PAGE = 100_000;

/** What the settings for scanning less often are priced at, while they are off. */
export const ADVISED_DAYS = 28;

const root = z.object({ id: z.string(), family: z.array(z.string()), allowlisted: z.boolean() });
const member = root.extend({
  /** For `unseen_after_days`, or for `ADVISED_DAYS` while that is off. */
  lacks_views: z.boolean(),
});

export interface Member extends z.infer<typeof member> {
  treatment: Treatment;
}

type Counted = [events: number, dates: number[]];

/** Each id's events and their dates, in each of `windows`, which are in days. */
export interface FleetEvents {
  windows: number[];
  ofId: Map<string, Counted[]>;
}

export async function countEvents(table: EventsTable, windows: number[], now: Date): Promise<FleetEvents> {
  const longest = inWindow(table, Math.max(...windows, MONTH_DAYS), now);
  const counts = windows.map((days) => {
    const inside = `${table.time} >= fromUnixTimestamp64Milli(toInt64(${now.getTime() - days * DAY}), 'UTC')`;
    return `(countIf(${inside}), groupUniqArrayIf(toUInt32(toDate(${table.time}, 'UTC')), ${inside}))`;
  });
  const rows = await table.clickhouse.rows(
    z.object({ _id: z.string().nullable(), _counts: z.array(z.tuple([wholeNumber, z.array(z.int())])) }),
    {
      sql: `
      SELECT toString(${table.project}) AS _id, [${counts.join(", ")}] AS _counts FROM ${table.table.sql} WHERE ${longest.sql} GROUP BY ${table.project}
      UNION ALL
      -- An answer that was cut short would make every project that it lacks look quiet, so it must hold this row too.
      SELECT NULL, []`,
      params: longest.params,
      seconds: 780,
      settings: {
        max_rows_to_read: "0",
        max_bytes_to_read: "0",
        output_format_json_named_tuples_as_objects: 0,
        wait_end_of_query: 1,
      },
    },
  );
  if (!rows.some(({ _counts }) => !_counts.length)) throw new ServiceError("ClickHouse", "the answer was cut short");
  return { windows, ofId: new Map(rows.flatMap(({ _id, _counts }) => (_id ? [[_id, _counts]] : []))) };
}

function activityOf(family: string[], events: FleetEvents, settings: ScanSettings): Activity {
  const window = events.windows.indexOf(settings.activity_window_days);
  const counts = family.flatMap((id) => events.ofId.get(id)?.slice(window, window + 1) ?? []);
  return {
    events: counts.reduce((sum, [count]) => sum + count, 0),
    days: new Set(counts.flatMap(([, dates]) => dates)).size,
  };
}

export async function readFleet(
  db: Postgres,
  events: FleetEvents,
  settings: ScanSettings,
  now: Date,
): Promise<Member[]> {
  const pages: z.infer<typeof member>[][] = [];
  do {
    pages.push(
      await db.rows(
        member,
        sql`select p.id, ${familyIds} as family, p.tier = 0 as allowlisted,
            ${lacksViews(settings.unseen_after_days || ADVISED_DAYS, now)} as lacks_views
          from ${roots(settings, now)} p
          where ${isEligible(settings)} and p.id > ${pages.at(-1)?.at(-1)?.id ?? ""} order by p.id limit ${PAGE}`,
      ),
    );
  } while (pages.at(-1)?.length === PAGE);
  return pages
    .flat()
    .map((one) => ({ ...one, treatment: treatmentOf(one, activityOf(one.family, events, settings), settings) }));
}

export const MOST_SAMPLED = 2000;

export interface SampledRoot extends Activity {
  id: string;
  name: string | null;
  treatment: Treatment | "not_planned";
}

/** How ticks treat each approved root as it is today, or an even sample of them. */
export async function sampleRoots(
  db: Postgres,
  events: FleetEvents,
  settings: ScanSettings,
  now: Date,
): Promise<SampledRoot[]> {
  const sample = await db.rows(
    root.extend({ name: z.string().nullable(), is_planned: z.boolean() }),
    sql`select p.id, p.name, ${familyIds} as family, p.tier = 0 as allowlisted,
        ${isEligible(settings)} and not ${isUnseen(settings, now)} as is_planned
      from (select * from ${roots(settings, now)} p where ai_approved order by md5(id) limit ${MOST_SAMPLED}) p`,
  );
  return sample.map((one) => {
    const activity = activityOf(one.family, events, settings);
    const treatment = one.is_planned ? treatmentOf(one, activity, settings) : "not_planned";
    return { id: one.id, name: one.name, ...activity, treatment };
  });
}

const LEAST_AUDIT_SHARE = 0.05;
const ENOUGH_AUDITS = 10;

export interface Audits {
  quiet: number;
  /** The quiet projects that `audit_share` picks. */
  picked: number;
  /** The least round share that would pick enough to learn from. */
  advised_share: number;
}

export function auditsAmong(fleet: Member[], settings: ScanSettings): Audits {
  const quiet = fleet.filter(({ treatment }) => treatment === "quiet" || treatment === "audited");
  const pickedAt = (audit_share: number): number => quiet.filter(({ id }) => isAudited(id, { audit_share })).length;
  return {
    quiet: quiet.length,
    picked: pickedAt(settings.audit_share),
    advised_share: [LEAST_AUDIT_SHARE, 0.1, 0.2, 0.5].find((share) => pickedAt(share) >= ENOUGH_AUDITS) ?? 1,
  };
}
