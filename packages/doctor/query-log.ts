import * as z from "zod";
import { counted, when } from "../presentation/words.ts";
import type { Host } from "../runtime/host.ts";
import { wholeNumber } from "../runtime/json.ts";
import { connectPostgres } from "../runtime/postgres.ts";
import { DAY, epochSeconds, SECOND } from "../runtime/time.ts";
import { fixSettings } from "../settings/settings.ts";
import { configuredProfile } from "../warming/application/configured.ts";
import { postHogPrefix } from "../warming/application/posthog.ts";
import { KIND } from "../warming/ingest/demand.ts";
import { funnelNotes, traceFunnel } from "../warming/ingest/funnel.ts";
import { describeBinding, readBinding } from "../warming/ingest/limits.ts";
import { findLogTables, refuseOneOfSeveral } from "../warming/ingest/log-tables.ts";
import { largerCluster, listClusters, nodesOf } from "../warming/ingest/other-nodes.ts";
import { connectQueryLog, LOG_READ_SETTINGS } from "../warming/ingest/query-log.ts";
import type { Reader } from "../warming/ingest/reader.ts";
import { ENTRY, loggedQueries } from "../warming/ingest/requests.ts";
import { readExtent } from "../warming/ingest/slices.ts";
import { lookbackStart } from "../warming/ingest/spans.ts";
import { connectStore } from "../warming/ingest/store.ts";
import type { WarmingSettings } from "../warming/settings.ts";
import { readWarmingSettings } from "../warming/settings.ts";
import { checkCache, checkLogFilters } from "./cache.ts";
import type { Finding, Probe } from "./finding.ts";
import { ok, warn } from "./finding.ts";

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
  let settings: WarmingSettings = fixSettings({}).settings;
  try {
    settings = await readWarmingSettings(connectPostgres(env));
  } catch {
    // Postgres has a probe of its own; these can go on with the defaults.
  }
  return {
    reader: { ...log, ...(await findLogTables(log)), barred: [] },
    settings,
    now: now(),
  };
}

/** Each node has its own log, so reading one of several is refused. QUERY_LOG_CLUSTER may still name only some of them. */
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
  if (!larger) return ok(`the log is read on every node of ${cluster}, which has ${counted(nodes, "node")}`);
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
  if (days < 1)
    return warn(
      `it reaches back only ${days.toFixed(1)} days, so if Forerunner were down for a day, some requests would never be counted`,
      "Unless the server is new, lengthen the TTL of its query log table.",
    );
  const reach =
    days < lookback
      ? `reaches back ${days.toFixed(1)} days. Forerunner keeps what it has read, so in time it will have the whole lookback of ${counted(lookback, "day")} (DAYS)`
      : `reaches back the whole lookback of ${counted(lookback, "day")} (DAYS)`;
  return reader.hasDurations
    ? ok(reach)
    : warn(
        "it has no query_duration_ms, so a query's cost is unknown until it has been warmed",
        "Add that column to QUERY_LOG_TABLE.",
      );
}

async function checkTags({ reader, settings, now }: Opened): Promise<Finding> {
  for (const hours of [1, 24]) {
    const queries = loggedQueries(reader, [[epochSeconds(now) - hours * 3600, epochSeconds(now)]], "request");
    const { total } = await reader.clickhouse.one(z.object({ total: wholeNumber }), {
      sql: `SELECT sumIf(arrayCount(entry -> ${ENTRY.kind} != ${KIND.warm}, entries), flaw = '') AS total FROM (${queries})`,
      seconds: 120,
      settings: LOG_READ_SETTINGS,
    });
    if (total) return ok(`${counted(total, "request")} in the last ${counted(hours, "hour")}`);
  }
  const funnel = await traceFunnel(reader, settings, now, { days: 1, seconds: 120 });
  const steps = funnel.steps.map(({ step, rows }) => `${rows.toLocaleString("en-US")} ${step}`).join(", ");
  return warn(
    `no request to warm in the last 24 hours. Rows left after each filter: ${steps}`,
    funnelNotes(funnel).join(" "),
  );
}

async function checkStore({ env, now }: Host): Promise<Finding> {
  const store = connectStore(env);
  const binding = describeBinding(await readBinding(store.db, now()));
  if (binding) return warn(binding, "Leave one-off queries out with the profile's tag.only or tag.ignore.");
  const from = lookbackStart((await readWarmingSettings(store.db)).DAYS, now());
  const { completeUntil } = await readExtent(store, from, now());
  return ok(
    completeUntil > from
      ? `Postgres's copy of the logged requests is complete up to ${when(new Date(completeUntil * SECOND))}`
      : "Postgres's copy of the logged requests is not filled yet. `forerunner selection` fills it, as does the schedule once warming is on",
  );
}

export function queryLogProbes(host: Host): Probe[] {
  return [
    {
      name: "profile",
      fix: "Fix the file that APPLICATION names. See docs/application.md.",
      run: async () =>
        ok(
          postHogPrefix(configuredProfile(host.env))
            ? "queries are expected to have PostHog's tags"
            : "queries are expected to have the tags that your profile names",
        ),
    },
    {
      name: "nodes",
      needs: "ClickHouse",
      fix: "Fix QUERY_LOG_CLUSTER. See docs/deploy.md.",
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
      fix: "Fix Postgres first, where the cache's TTL is kept.",
      run: () =>
        open(host).then(({ reader, settings, now }) => checkCache(reader, connectPostgres(host.env), settings, now)),
    },
    { name: "demand store", needs: "Postgres", fix: "Run `forerunner migrate`.", run: () => checkStore(host) },
  ];
}
