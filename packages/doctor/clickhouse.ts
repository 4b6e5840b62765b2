import sql from "sql-template-tag";
import * as z from "zod";
import { counted } from "../presentation/words.ts";
import { connectClickHouse } from "../runtime/clickhouse.ts";
import { LEAST_VERSION } from "../runtime/clickhouse-errors.ts";
import { identifier, literal, type TableName } from "../runtime/clickhouse-sql.ts";
import type { Host } from "../runtime/host.ts";
import { connectPostgres } from "../runtime/postgres.ts";
import { fixSettings } from "../settings/settings.ts";
import { judgeActivity } from "../suggestions/checking/activity.ts";
import { connectEventsTable, type EventsTable } from "../suggestions/projects/events-table.ts";
import { LOG_READ_SETTINGS, MAX_READ_SECONDS } from "../warming/ingest/query-log.ts";
import { type Finding, fail, ok, type Probe, warn } from "./finding.ts";

const databaseOf = ({ database }: TableName): string => (database ? literal(database) : "currentDatabase()");

async function checkColumns({ clickhouse, table, columns }: EventsTable): Promise<Finding> {
  const found = await clickhouse.rows(z.object({ name: z.string(), type: z.string() }), {
    sql: `SELECT name, type FROM system.columns WHERE database = ${databaseOf(table)} AND table = {table:String}`,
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

const tableRow = z.object({ primary_key: z.string(), engine_full: z.string() });

/** The table that holds the rows: for a Distributed table, the one beneath it. `found` is absent if the user cannot see it. */
async function findStorage({
  clickhouse,
  table,
}: EventsTable): Promise<{ beneath?: { name: string; cluster: string }; found?: z.infer<typeof tableRow> }> {
  const describe = (database: string, name: string): Promise<z.infer<typeof tableRow>[]> =>
    clickhouse.rows(tableRow, {
      sql: `SELECT primary_key, engine_full FROM system.tables WHERE database = ${database} AND name = ${literal(name)}`,
      seconds: 10,
    });
  const [own] = await describe(databaseOf(table), table.name);
  const [, cluster = "", database, name] =
    /^Distributed\('([^']*)', '([^']*)', '([^']*)'/.exec(own?.engine_full ?? "") ?? [];
  if (!name) return { found: own };
  const [found] = await describe(database ? literal(database) : databaseOf(table), name);
  return { beneath: { name: [database || [], name].flat().map(identifier).join("."), cluster }, found };
}

async function checkPrimaryKey(events: EventsTable): Promise<Finding> {
  const { table, columns } = events;
  const { beneath, found } = await findStorage(events);
  if (beneath && !found) {
    const onCluster = `ON CLUSTER ${identifier(beneath.cluster)}`;
    return warn(
      `${table.text} is Distributed over ${beneath.name}, which the user cannot see on this node`,
      `Reads need both tables, on every node: GRANT ${onCluster} SELECT ON ${beneath.name} TO the user.`,
    );
  }
  const key = found?.primary_key ?? "";
  if (key.split(",")[0]?.replaceAll("`", "") === columns.project) return ok(`starts with ${columns.project}`);
  return warn(
    key
      ? `it is (${key}), so each check reads other projects' rows and may exceed ACTIVITY_GUARD_ROWS`
      : "the table has none, or the user cannot see it",
    `Point EVENTS_TABLE at a table ordered by ${columns.project} first, such as one fed by a materialized view.`,
  );
}

export function clickHouseProbes({ env, now }: Host): Probe[] {
  return [
    {
      name: "ClickHouse",
      fix: "Set CLICKHOUSE_URL to the HTTP interface, with a user that has readonly = 2 or 0 and may change settings such as max_execution_time.",
      async run() {
        const clickhouse = connectClickHouse(env);
        const version = await clickhouse.version();
        if (version.localeCompare(LEAST_VERSION, "en", { numeric: true }) < 0)
          return fail(`it is ${version}`, `Upgrade to ClickHouse ${LEAST_VERSION} or later.`);
        await clickhouse.rows(z.unknown(), {
          sql: "SELECT 1",
          seconds: MAX_READ_SECONDS,
          settings: { ...LOG_READ_SETTINGS, max_threads: 1 },
        });
        return ok(`${version}; the user may set the limits that Forerunner puts on its reads`);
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
      fix: "Give projects the ids that the project column holds, and GRANT SELECT on the events table and, if it is Distributed, on the table beneath it.",
      async run() {
        const some = await connectPostgres(env)
          .rows(z.object({ id: z.string() }), sql`select id from projects limit 20`)
          .catch(() => []);
        if (!some.length) return warn("there is no project to try it on", "Import projects, then run doctor again.");
        const candidate = { id: "", family: some.map(({ id }) => id), allowlisted: false };
        const table = connectEventsTable(env);
        const { reason, events } = await judgeActivity(table, candidate, fixSettings({}).settings, now());
        if (reason === "guard_tripped")
          return warn(
            `counting the projects' events would read over ${counted(table.guardRows, "row")} (ACTIVITY_GUARD_ROWS). A check then gives up and allows the scan, so quiet projects would be scanned too`,
            "Fix the primary key, or raise ACTIVITY_GUARD_ROWS.",
          );
        return events
          ? ok("the projects' recent events can be counted")
          : warn(
              `${counted(some.length, "project")} tried, and none has a recent event`,
              "Check that the projects' ids are those in the events.",
            );
      },
    },
  ];
}
