// The table `holdout_days`. Once a day with a holdout is over, the log shows what each project's users missed.

import sql from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY, DAY_SECONDS, epochSeconds, plus, SECOND } from "../../runtime/time.ts";
import { UNSEEN_REQUEST } from "../forecast/chance.ts";
import { dayOf, UNKNOWN_COST_MS } from "../forecast/history.ts";
import { isWithheldOn, PAYOFF_DAYS } from "../forecast/holdout.ts";
import { variantsSince } from "../ingest/counts.ts";
import { streamWhole } from "../ingest/end-mark.ts";
import { ENTRY, KIND } from "../ingest/entries.ts";
import type { Reader } from "../ingest/reader.ts";
import { openReader } from "../ingest/reader.ts";
import { SEAL_SECONDS } from "../ingest/spans.ts";
import type { Selecting } from "../select/make-selection.ts";
import { readWarmingSettings } from "../settings.ts";
import type { Comparison, ProjectDay } from "./comparison.ts";
import { compareDay, comparison } from "./comparison.ts";

/** A project's size is taken over this many days, so that each day of the week counts once. */
const SIZE_DAYS = 7;

/** For each project, the seconds of its users' misses between two whole hours, and of our warms. */
async function readQueryTimes(
  reader: Reader,
  from: number,
  until: number,
  now: Date,
): Promise<Map<string, { missed: number; warmed: number }>> {
  const seconds = (kind: number): string =>
    `sum(arraySum(entry -> if(${ENTRY.kind} = ${kind}, ${ENTRY.count} * if(${ENTRY.slowestMs} > 0, ${ENTRY.slowestMs}, ${UNKNOWN_COST_MS}), 0), entries)) / ${SECOND}`;
  const rows = streamWhole(
    reader.clickhouse,
    z.object({ project_id: z.string(), missed: z.number(), warmed: z.number() }),
    {
      name: "holdout",
      sql: `
      SELECT project_id, ${seconds(KIND.computed)} AS missed, ${seconds(KIND.warm)} AS warmed
      FROM (${await variantsSince(reader, from, now, { until })}) GROUP BY project_id`,
      empty: "0, 0",
      seconds: 180,
    },
  );
  return new Map(await Array.fromAsync(rows, ({ project_id, ...times }) => [project_id, times] as const));
}

/** `start` is the day's midnight, in epoch seconds. */
async function readProjectDays(reader: Reader, start: number, share: number, now: Date): Promise<ProjectDay[]> {
  // Only whole projects matter here, and joining their dates would take every text.
  const undated = { ...reader, profile: { ...reader.profile, dates: [] } };
  const before = await readQueryTimes(undated, start - SIZE_DAYS * DAY_SECONDS, start, now);
  // From the log itself, since the rollup keeps only the slowest of a quarter of an hour's durations.
  const during = await readQueryTimes({ ...undated, stored: "none" }, start, start + DAY_SECONDS, now);
  return [...new Set([...before.keys(), ...during.keys()])].map((project) => {
    const { missed = 0, warmed = 0 } = before.get(project) ?? {};
    return {
      isWithheld: isWithheldOn(dayOf(start), project, share),
      missed: during.get(project)?.missed ?? 0,
      size: missed + UNSEEN_REQUEST * warmed,
    };
  });
}

/** Settles one day at a time, which also lets a backlog clear. */
export async function settleHoldoutDays({ host, db, log }: Selecting): Promise<void> {
  const now = host.now();
  // If the share changed during a day, only the projects under the lowest one were withheld for all of it.
  const [unsettled] = await db.rows(
    z.object({ day: z.date(), share: z.number() }),
    sql`
      select * from (
        select date_trunc('day', started_at, 'UTC') as day, min(holdout_share) as share
        from warm_passes where shapes is not null and started_at > ${plus(now, -(PAYOFF_DAYS + 1) * DAY)} group by 1
      ) days
      where share > 0 and day between ${plus(now, -PAYOFF_DAYS * DAY)} and ${plus(now, -DAY - SEAL_SECONDS * SECOND)}
        and day not in (select day from holdout_days)
      order by day desc limit 1`,
  );
  if (!unsettled) return;
  const reader = await openReader(log, db, await readWarmingSettings(db));
  const found = compareDay(await readProjectDays(reader, epochSeconds(unsettled.day), unsettled.share, now));
  await db.run(
    sql`insert into holdout_days values (${unsettled.day}, ${JSON.stringify(found)}) on conflict do nothing`,
  );
}

export function readHoldoutDays(db: Postgres, since: Date): Promise<{ day: Date; comparison: Comparison }[]> {
  return db.rows(z.object({ day: z.date(), comparison }), sql`select * from holdout_days where day >= ${since}`);
}
