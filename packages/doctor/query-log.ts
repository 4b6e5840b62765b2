import * as z from "zod";
import { counted } from "../presentation/words.ts";
import type { Host } from "../runtime/host.ts";
import { wholeNumber } from "../runtime/json.ts";
import { connectPostgres } from "../runtime/postgres.ts";
import { DAY, epochSeconds, SECOND } from "../runtime/time.ts";
import { mendSettings } from "../settings/settings.ts";
import { configuredProfile } from "../warming/application/configured.ts";
import { postHogPrefix } from "../warming/application/posthog.ts";
import { ENTRY, KIND } from "../warming/ingest/entries.ts";
import { funnelNotes, traceFunnel } from "../warming/ingest/funnel.ts";
import { findLogTables, refuseOneOfSeveral } from "../warming/ingest/log-tables.ts";
import { largerCluster, listClusters, nodesOf } from "../warming/ingest/other-nodes.ts";
import { connectQueryLog, LOG_READ_SETTINGS } from "../warming/ingest/query-log.ts";
import type { Reader } from "../warming/ingest/reader.ts";
import { loggedVariants } from "../warming/ingest/requests.ts";
import { rolledSlices } from "../warming/ingest/roll.ts";
import { ROLLUP_TABLE } from "../warming/ingest/rollup-format.ts";
import { findRollup } from "../warming/ingest/rollup-table.ts";
import { lookbackStart, SLICE, sealedSlices } from "../warming/ingest/spans.ts";
import type { WarmingSettings } from "../warming/settings.ts";
import { readWarmingSettings } from "../warming/settings.ts";
import { checkCache, checkLogFilters } from "./cache.ts";
import type { Finding, Probe } from "./finding.ts";
import { fail, ok, warn } from "./finding.ts";

const GRANTS =
  "Check QUERY_LOG_TABLE, and GRANT SELECT ON system.query_log* (before ClickHouse 24.10, on each such table by name). " +
  "Before 25.6, or with a cluster, also GRANT CREATE TEMPORARY TABLE ON *.*; with a cluster, also GRANT REMOTE ON *.* and GRANT SELECT ON system.columns.";

interface Opened {
  reader: Reader;
  settings: WarmingSettings;
  now: Date;
}

async function open({ env, now }: Host): Promise<Opened> {
  const log = connectQueryLog(env);
  let settings: WarmingSettings = mendSettings({}).settings;
  try {
    settings = await readWarmingSettings(connectPostgres(env));
  } catch {
    // Postgres has a probe of its own; these can go on with the defaults.
  }
  return {
    reader: { ...log, ...(await findLogTables(log)), stored: await findRollup(log), deleted: [], blocklisted: [] },
    settings,
    now: now(),
  };
}

/** A read of one node among several is refused. A cluster that was named may still be a part of a larger one. */
async function checkNodes({ env }: Host): Promise<Finding> {
  const log = connectQueryLog(env);
  const { cluster } = log;
  await refuseOneOfSeveral(log);
  if (!cluster) return ok("the log is read on the node that answers");
  const clusters = await listClusters(log.clickhouse);
  if (!clusters)
    return warn(
      `the user may not read system.clusters, so ${cluster} was not checked`,
      "GRANT SELECT ON system.clusters.",
    );
  const nodes = nodesOf(cluster, clusters);
  const larger = largerCluster(clusters, nodes);
  if (!larger) return ok(`the log is read on every node of ${cluster}, which has ${nodes}`);
  return warn(
    `${cluster} has ${nodes} nodes, and ${larger.name} has ${larger.nodes}. Requests that the others answer are not counted`,
    `If the application uses those too, set QUERY_LOG_CLUSTER=${larger.name}.`,
  );
}

async function checkReach({ reader, settings, now }: Opened): Promise<Finding> {
  const lookback = settings.DAYS;
  const { oldest } = await reader.clickhouse.one(z.object({ oldest: wholeNumber }), {
    sql: `SELECT toUnixTimestamp(min(event_time)) AS oldest FROM ${reader.source} WHERE event_date >= toDate(toDateTime(${lookbackStart(lookback, now)})) - 1`,
    seconds: 60,
    settings: LOG_READ_SETTINGS,
  });
  const days = oldest ? (now.getTime() - oldest * SECOND) / DAY : 0;
  if (days < lookback)
    return warn(
      `it reaches back ${days.toFixed(1)} days, shorter than the lookback of ${lookback}`,
      "Lengthen the log's TTL, or keep the counts with `forerunner migrate --rollup`.",
    );
  return reader.hasDurations
    ? ok(`reaches back the whole lookback of ${counted(lookback, "day")}`)
    : warn(
        "it has no query_duration_ms, so a query's cost is unknown until it has been warmed",
        "Add that column to QUERY_LOG_TABLE.",
      );
}

async function checkTags({ reader, settings, now }: Opened): Promise<Finding> {
  for (const hours of [1, 24]) {
    const { total } = await reader.clickhouse.one(z.object({ total: wholeNumber }), {
      sql: `SELECT sum(arrayCount(entry -> ${ENTRY.kind} != ${KIND.warm}, entries)) AS total FROM (${loggedVariants(reader, [[epochSeconds(now) - hours * 3600, epochSeconds(now)]])})`,
      seconds: 120,
      settings: LOG_READ_SETTINGS,
    });
    if (total) return ok(`${counted(total, "request")} in the last ${counted(hours, "hour")}`);
  }
  const funnel = await traceFunnel(reader, settings, now, { days: 1, seconds: 120 });
  const steps = funnel.steps.map(({ step, rows }) => `${rows.toLocaleString("en-US")} ${step}`).join(", ");
  return warn(`none in the last 24 hours. Rows: ${steps}`, funnelNotes(funnel).join(" "));
}

async function checkRollup({ reader, settings, now }: Opened): Promise<Finding> {
  if (reader.stored === "none") return ok("none, so each selection reads the whole lookback");
  if (reader.stored === "outdated")
    return fail(
      "it is in an old format, so it is neither read nor filled",
      "Run `forerunner migrate --rollup`; CHANGELOG.md has the grant.",
    );
  const { readonly } = await reader.clickhouse.one(z.object({ readonly: wholeNumber }), {
    sql: "SELECT getSetting('readonly') AS readonly",
    seconds: 10,
  });
  if (readonly && reader.rollup === "on")
    return fail(
      "the user is read-only and cannot fill it",
      `Give the user readonly = 0, and INSERT and ALTER DELETE on ${ROLLUP_TABLE}.`,
    );
  const from = lookbackStart(settings.DAYS, now);
  const hours = (slices: number): number => Math.floor((slices * SLICE) / 3600);
  return ok(
    `holds ${hours((await rolledSlices(reader, from)).size)} of the lookback's ${hours(sealedSlices(from, now).length)} finished hours`,
  );
}

export function queryLogProbes(host: Host): Probe[] {
  return [
    {
      name: "profile",
      fix: "Mend the file that APPLICATION names. See docs/application.md.",
      run: async () => ok(postHogPrefix(configuredProfile(host.env)) ? "PostHog's tags" : "your own tags"),
    },
    {
      name: "nodes",
      needs: "ClickHouse",
      fix: "Mend QUERY_LOG_CLUSTER. See docs/deploy.md.",
      run: () => checkNodes(host),
    },
    { name: "query log", needs: "nodes", fix: GRANTS, run: () => open(host).then(checkReach) },
    { name: "tagged queries", needs: "query log", fix: GRANTS, run: () => open(host).then(checkTags) },
    {
      name: "log filters",
      needs: "query log",
      fix: GRANTS,
      run: () => open(host).then(({ reader, now }) => checkLogFilters(reader, now)),
    },
    {
      name: "result cache",
      needs: "query log",
      fix: "Mend Postgres first, where the cache's life is kept.",
      run: () =>
        open(host).then(({ reader, settings, now }) => checkCache(reader, connectPostgres(host.env), settings, now)),
    },
    {
      name: "rollup",
      needs: "query log",
      fix: `GRANT SELECT, INSERT, ALTER DELETE on ${ROLLUP_TABLE}.`,
      run: () => open(host).then(checkRollup),
    },
  ];
}
