// Why nothing was selected: where the log's rows went, filter by filter.

import * as z from "zod";
import { counted, duration, when } from "../../presentation/words.ts";
import { literal, tupleFields } from "../../runtime/clickhouse-sql.ts";
import { wholeNumber } from "../../runtime/json.ts";
import { epochSeconds, SECOND } from "../../runtime/time.ts";
import { postHogPrefix } from "../application/posthog.ts";
import type { WarmingSettings } from "../settings.ts";
import { describeUnrounded, unroundedShare } from "./date-fields.ts";
import { LOG_READ_SETTINGS, MAX_READ_SECONDS } from "./query-log.ts";
import type { Reader } from "./reader.ts";
import type { Filter, FilterName } from "./requests.ts";
import { IS_FINISHED, IS_SELECT, loggedIn, requestFilters } from "./requests.ts";
import { lookbackStart } from "./spans.ts";
import { tagSql } from "./tags.ts";
import { readTrace } from "./trace.ts";
import { TENANT_COLUMNS_OF_LOG } from "./untagged.ts";

const MAX_FIELDS = 40;
export const OF_PROJECT = "of this project";

export interface Funnel {
  /** All of the log, or null if it is empty. */
  first: Date | null;
  last: Date | null;
  /** Rows that are left after each step. The first step is the whole log. */
  steps: { step: string; rows: number }[];
  /** The commonest names in the comments, two levels deep. Never their values. */
  fields: string[];
  advice: string;
}

const extent = z.object({ total: wholeNumber, first: z.int(), last: z.int(), future: wholeNumber });
const counts = z.object({ passed: z.array(wholeNumber), fields: z.array(z.string()) });

interface Step {
  step: string;
  test: string;
  /** What to do when this step leaves nothing. */
  advice: string;
}

const SEE_DOCS = "See docs/application.md.";

const OR_UNTAGGED =
  "For an estimate with no tags, give `savings` or `report` the option --untagged NAME, where NAME is the column that gives a query's tenant.";

const SELECTS: Step = {
  step: "finished, initial SELECTs",
  test: `${IS_FINISHED} AND ${IS_SELECT}`,
  advice: "Only rows of the type QueryFinish, with is_initial_query and the query_kind Select, are requests.",
};

function testOf({ ofRow = "1", ofVariant = "1" }: Filter): string {
  return `${ofRow} AND ${ofVariant}`;
}

function untaggedSteps(reader: Reader, name: string): Step[] {
  const advice = `No query has one tenant in ${name}. --untagged takes ${TENANT_COLUMNS_OF_LOG.join(", ")}, or a column that the SQL compares with one value, in the letter case that the SQL has.`;
  return [SELECTS, { step: `with one tenant in ${name}`, test: testOf(requestFilters(reader).project), advice }];
}

function stepsOf(reader: Reader, project: string | undefined): Step[] {
  const { tag } = reader.profile;
  const passes = (name: FilterName): string => testOf(requestFilters(reader)[name]);
  const ownProfile = postHogPrefix(reader.profile) === undefined;
  const fix = (key: string): string =>
    ownProfile
      ? `Set tag.${key} in the profile to one of the fields that the comments do hold.`
      : `That is PostHog's tag. For another application, write a profile with your own tag.${key}, and give it with --application FILE or APPLICATION.`;
  const steps: (Step | false)[] = [
    SELECTS,
    {
      step: "with a JSON comment",
      test: "JSONType(_comment) = 'Object'",
      advice: `No query has a JSON log_comment. Have your application tag its queries. ${SEE_DOCS} ${OR_UNTAGGED}`,
    },
    {
      step: `with a project in "${tag.project}"`,
      test: passes("project"),
      advice: `No comment has a project in "${tag.project}". ${fix("project")} ${SEE_DOCS} ${OR_UNTAGGED}`,
    },
    project !== undefined && {
      step: OF_PROJECT,
      test: `project_id = ${literal(project)}`,
      advice: "The log has no request of this project in the lookback.",
    },
    {
      step: `with a query in "${tag.query}"`,
      test: passes("query"),
      advice: `No such comment has a query of up to 256 KiB in "${tag.query}". The query must hold all that is needed to request it again. ${fix("query")} ${SEE_DOCS} ${OR_UNTAGGED}`,
    },
    Object.keys(tag.only).length > 0 && {
      step: "that meet tag.only",
      test: passes("only"),
      advice: `No query meets ${JSON.stringify(tag.only)}. ${ownProfile ? "Change tag.only in the profile." : "Set QUERY_KIND_PREFIX, or write a profile."}`,
    },
    {
      step: "not our own warms",
      test: `NOT ${tagSql(reader.profile).isOurs}`,
      advice: "Every request is tagged as one of our own warms. tag.ours must be something that users' requests lack.",
    },
    {
      step: "not in tag.ignore",
      test: passes("ignore"),
      advice: "Every request matches the profile's tag.ignore, as background work does.",
    },
    {
      step: "not blocklisted or deleted",
      test: passes("barred"),
      advice: "Every request is from a project that was deleted or is on warming's BLOCKLIST.",
    },
  ];
  return steps.filter((step) => step !== false);
}

/** For the whole fleet, or for one project. `days` is how far back to look. */
export async function traceFunnel(
  reader: Reader,
  settings: WarmingSettings,
  now: Date,
  which: { project?: string; days?: number; seconds?: number } = {},
): Promise<Funnel> {
  const { project, days = settings.DAYS, seconds = MAX_READ_SECONDS } = which;
  const read = { seconds, settings: LOG_READ_SETTINGS };
  const [from, to] = [lookbackStart(days, now), epochSeconds(now)];
  const log = await reader.clickhouse.one(extent, {
    sql: `SELECT count() AS total, toUnixTimestamp(min(event_time)) AS first, toUnixTimestamp(max(event_time)) AS last, countIf(event_time > ${to + 60}) AS future FROM ${reader.source}`,
    ...read,
  });
  const steps = reader.untagged ? untaggedSteps(reader, reader.untagged) : stepsOf(reader, project);
  const tags = tagSql(reader.profile);
  const { name, value } = tupleFields("field", ["name", "value"]);
  const names = `arrayFlatten(arrayMap(field -> arrayPushFront(arrayMap(key -> concat(${name}, '.', key), JSONExtractKeys(${value})), ${name}), JSONExtractKeysAndValuesRaw(_comment)))`;
  const { passed, fields } = await reader.clickhouse.one(counts, {
    sql: `
      SELECT [${[-1, ...steps.keys()].map((index) => `countIf(reached > ${index})`).join(", ")}] AS passed, topKArray(${MAX_FIELDS})(names) AS fields
      FROM (
        SELECT ${tags.parsed}, ${tags.project} AS project_id, ${tags.variant} AS variant,
          multiIf(${steps.map(({ test }, index) => `NOT (${test}), ${index}`).join(", ")}, ${steps.length}) AS reached, ${names} AS names
        FROM ${reader.sourceWhere?.(loggedIn([[from, to]])) ?? reader.source} ${tags.joined}
        WHERE ${loggedIn([[from, to]])}
      )`,
    ...read,
  });

  const window = { step: `in the last ${counted(days, "day")}`, advice: adviseOnTimes(log, now) };
  const left = [window, ...steps].map((step, index) => ({ ...step, rows: passed[index] ?? 0 }));
  const minimum = settings.MIN_QUERY_COUNT;
  const tooRare = `No shape was asked for ${counted(minimum, "time")}. Lower MIN_QUERY_COUNT, or list the keys that vary in the profile's shape_ignores, and the keys that hold dates in its dates.`;
  const blocking = left.find(({ rows }) => !rows);
  const unrounded = blocking
    ? undefined
    : describeUnrounded(unroundedShare(await readTrace(reader, [from, to], { seconds })));
  const advice = [
    blocking?.advice ?? unrounded ?? tooRare,
    blocking?.step !== window.step && log.future > 0 && window.advice,
  ];
  return {
    first: log.total ? new Date(log.first * SECOND) : null,
    last: log.total ? new Date(log.last * SECOND) : null,
    steps: [{ step: "in the log", rows: log.total }, ...left.map(({ step, rows }) => ({ step, rows }))],
    fields: (reader.untagged ? [] : fields).map((field) => field.slice(0, 60).toWellFormed()).sort(),
    advice: advice.filter(Boolean).join(" "),
  };
}

function adviseOnTimes({ total, last, future }: z.infer<typeof extent>, now: Date): string {
  if (!total)
    return "The query log is empty. If the application is sending queries, check QUERY_LOG_TABLE and ClickHouse's setting log_queries. To read an export, pass it with --query-log.";
  const latest = new Date(last * SECOND);
  const asOfThen = `--now ${latest.toISOString()}`;
  if (!future)
    return `No row is recent enough, and the last is from ${when(latest)}. For an export from the past, add ${asOfThen}.`;
  return (
    `${counted(future, "row")} ${future === 1 ? "is" : "are"} dated up to ${duration(latest.getTime() - now.getTime())} after now (${when(now)}). ` +
    `A time with no offset is read as UTC, so the export is probably in the server's local time zone. Export it with SETTINGS session_timezone = 'UTC', or add ${asOfThen}.`
  );
}

export function funnelNotes({ first, last, fields, advice }: Funnel): string[] {
  const extent = first && last && `The log goes from ${when(first)} to ${when(last)}.`;
  const held = fields.length > 0 && `Its comments hold these fields: ${fields.join(", ")}.`;
  return [[extent, held].filter(Boolean).join(" "), advice].filter(Boolean);
}
