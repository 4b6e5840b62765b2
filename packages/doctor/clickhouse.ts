import sql from "sql-template-tag";
import * as z from "zod";
import { connectClickHouse, literal } from "../runtime/clickhouse.ts";
import type { Host } from "../runtime/host.ts";
import { wholeNumber } from "../runtime/json.ts";
import { connectPostgres } from "../runtime/postgres.ts";
import { DAY, epochSeconds } from "../runtime/time.ts";
import { counted } from "../runtime/words.ts";
import { mendSettings, type Settings } from "../settings/settings.ts";
import { readSettings } from "../settings/store.ts";
import { judgeActivity } from "../suggestions/checking/activity.ts";
import { connectEventsTable, type EventsTable } from "../suggestions/projects/events-table.ts";
import { connectQueryLog, LOG_SCAN_SETTINGS, loggedVariants } from "../warming/demand/query-log.ts";
import { rolledHours, sealedHours } from "../warming/demand/rollup.ts";
import { lookbackStart } from "../warming/selection/choose.ts";
import { type Finding, fail, ok, type Probe, warn } from "./finding.ts";

async function checkColumns({ clickhouse, table, columns }: EventsTable): Promise<Finding> {
  const found = await clickhouse.rows(z.object({ name: z.string(), type: z.string() }), {
    sql: `SELECT name, type FROM system.columns WHERE database = ${table.databaseSql} AND table = {table:String}`,
    params: { table: table.name },
    seconds: 10,
  });
  if (!found.length) return fail(`the user sees no table ${table.text}`);
  const wanted = [
    [columns.project, /Int|UUID|String/, "an integer, UUID or string", "Set EVENTS_PROJECT_COLUMN."],
    [columns.time, /Date/, "a date or time", "Set EVENTS_TIME_COLUMN."],
    [columns.name, /./, "", "Set EVENTS_NAME_COLUMN, to `none` if events have no name."],
  ] as const;
  for (const [name, fits, kind, fix] of wanted) {
    const column = found.find((candidate) => candidate.name === name);
    if (name && !column) return fail(`${table.text} has no column ${name}`, fix);
    if (column && !fits.test(column.type)) return fail(`${name} is ${column.type}, not ${kind}`, fix);
  }
  return ok(`${table.text} has ${Object.values(columns).filter(Boolean).join(", ")}`);
}

async function checkPrimaryKey({ clickhouse, table, columns }: EventsTable): Promise<Finding> {
  const describe = (database: string, name: string): Promise<{ primary_key: string; engine_full: string }[]> =>
    clickhouse.rows(z.object({ primary_key: z.string(), engine_full: z.string() }), {
      sql: `SELECT primary_key, engine_full FROM system.tables WHERE database = ${database} AND name = {name:String}`,
      params: { name },
      seconds: 10,
    });
  const [own] = await describe(table.databaseSql, table.name);
  const [, database, shard] = /^Distributed\('[^']*', '([^']*)', '([^']*)'/.exec(own?.engine_full ?? "") ?? [];
  const [{ primary_key: key = "" } = {}] = shard
    ? await describe(database ? literal(database) : table.databaseSql, shard)
    : [own];
  if (key.split(",")[0]?.replaceAll("`", "") === columns.project) return ok(`starts with ${columns.project}`);
  return warn(
    key ? `it is (${key}), so each check reads other projects' rows and may trip the guard` : "none could be seen",
    `Point EVENTS_TABLE at a table ordered by ${columns.project} first, such as one fed by a materialized view.`,
  );
}

export function clickHouseProbes({ env, now }: Host): Probe[] {
  // Postgres has a probe of its own; these can go on with the defaults.
  const settings = async (): Promise<Settings> => {
    try {
      return await readSettings(connectPostgres(env));
    } catch {
      return mendSettings({}).settings;
    }
  };
  const logFix =
    "Check QUERY_LOG_TABLE, and GRANT SELECT ON system.query_log* (for a cluster, also REMOTE and CREATE TEMPORARY TABLE ON *.*).";
  return [
    {
      name: "ClickHouse",
      fix: "Set CLICKHOUSE_URL to the HTTP interface, with a user that has readonly = 2 or 0 and no constraint on our limits.",
      async run() {
        const { version } = await connectClickHouse(env).one(z.object({ version: z.string() }), {
          sql: "SELECT version() AS version",
          seconds: 780,
          settings: { ...LOG_SCAN_SETTINGS, max_threads: 1 },
        });
        return ok(`${version}; the user may set our limits`);
      },
    },
    {
      name: "events table",
      needs: "ClickHouse",
      fix: "Check EVENTS_TABLE, and GRANT SELECT on it.",
      run: () => checkColumns(connectEventsTable(env)),
    },
    {
      name: "primary key",
      needs: "events table",
      fix: "GRANT SHOW TABLES on the events table.",
      run: () => checkPrimaryKey(connectEventsTable(env)),
    },
    {
      name: "activity read",
      needs: "events table",
      fix: "Give projects the ids that the project column holds, and GRANT SELECT on the events table.",
      async run() {
        const some = await connectPostgres(env)
          .rows(z.object({ id: z.string() }), sql`select id from projects limit 20`)
          .catch(() => []);
        if (!some.length) return warn("there is no project to try it on", "Import projects, then run doctor again.");
        const subject = { id: "", family: some.map(({ id }) => id), allowlisted: false };
        const { reason, events } = await judgeActivity(
          connectEventsTable(env),
          subject,
          mendSettings({}).settings,
          now(),
        );
        if (reason === "guard_tripped")
          return warn("it trips the row guard", "See the primary key, or raise ACTIVITY_GUARD_ROWS.");
        return events
          ? ok("works")
          : warn(
              `${counted(some.length, "project")} tried, and none has a recent event`,
              "Check that the projects' ids are those in the events.",
            );
      },
    },
    {
      name: "query log",
      needs: "ClickHouse",
      fix: logFix,
      async run() {
        const log = connectQueryLog(env);
        const { WEB_ANALYTICS_WARMING_DAYS: lookback } = await settings();
        const { oldest } = await log.clickhouse.one(z.object({ oldest: wholeNumber }), {
          sql: `SELECT toUnixTimestamp(min(event_time)) AS oldest FROM ${log.source} WHERE event_date >= toDate(toDateTime({from:UInt32})) - 1`,
          params: { from: lookbackStart(lookback, now()) },
          seconds: 60,
          settings: LOG_SCAN_SETTINGS,
        });
        const days = oldest ? (now().getTime() - oldest * 1000) / DAY : 0;
        return days >= lookback
          ? ok(`reaches back the whole lookback of ${counted(lookback, "day")}`)
          : warn(
              `it reaches back ${days.toFixed(1)} days, shorter than the lookback of ${lookback}`,
              "Lengthen the log's TTL, or keep the counts with `forerunner migrate --rollup`.",
            );
      },
    },
    {
      name: "tagged queries",
      needs: "query log",
      fix: logFix,
      async run() {
        const log = connectQueryLog(env);
        for (const hours of [1, 24]) {
          const { total } = await log.clickhouse.one(z.object({ total: wholeNumber }), {
            sql: `SELECT sum(runs) AS total FROM (${loggedVariants(log, "0", [[epochSeconds(now()) - hours * 3600, epochSeconds(now())]])})`,
            params: { prefix: log.prefix },
            seconds: 120,
            settings: LOG_SCAN_SETTINGS,
          });
          if (total) return ok(`${counted(total, "run")} in the last ${counted(hours, "hour")}`);
        }
        return warn(
          `none in the last 24 hours has a query.kind that starts with ${log.prefix}`,
          "Tag queries as docs/tagging.md says, or set QUERY_KIND_PREFIX.",
        );
      },
    },
    {
      name: "rollup",
      needs: "query log",
      fix: "GRANT SELECT, INSERT on forerunner_demand.",
      async run() {
        const log = connectQueryLog(env);
        const from = lookbackStart((await settings()).WEB_ANALYTICS_WARMING_DAYS, now());
        const held = await rolledHours(log, from);
        if (!held) return ok("none, so each selection scans the whole lookback");
        const { readonly } = await log.clickhouse.one(z.object({ readonly: wholeNumber }), {
          sql: "SELECT getSetting('readonly') AS readonly",
          seconds: 10,
        });
        if (readonly && log.rollup === "on")
          return fail(
            "the user is read-only and cannot fill it",
            "Give the user readonly = 0 and INSERT on forerunner_demand.",
          );
        return ok(`holds ${held.size} of the lookback's ${sealedHours(from, now()).length} sealed hours`);
      },
    },
  ];
}
