// A profile as SQL. Its paths and values go in as literals, never as names or code.

import { identifier, literal, tupleFields } from "../../runtime/clickhouse-sql.ts";
import type { Conditions, Pattern } from "../application/paths.ts";
import { isWithin, keysOf, meetsAll, valueAt } from "../application/paths.ts";
import type { Profile } from "../application/profile.ts";
import { parsable, withBigIntegers } from "./unparsable.ts";

interface TagSql {
  /**
   * Follows the FROM clause, and names the parsable form of `log_comment` `_comment`. ClickHouse would plan a plain alias
   * again for each of its uses, which doubles the time of a small read.
   */
  joined: string;
  /** Parses `_comment` once. It must be selected beside the expressions that follow. */
  parsed: string;
  project: string;
  /** The query's JSON as ClickHouse writes it out again, which is the same for every spelling. */
  variant: string;
  /** The query's text as it stands in the comment, if a quick search finds it. It may be something else. */
  spelling: string;
  /** The comment starts as JSON does, but cannot be parsed. */
  isBroken: string;
  isHit: string;
  isOurs: string;
  /** `ofRow` looks at the comment. `ofVariant` looks only at `variant`, and so can wait until rows are grouped. */
  meetsOnly: Record<"ofRow" | "ofVariant", string>;
  isIgnored: Record<"ofRow" | "ofVariant", string>;
  /** A cheap test that every counted comment passes, which spares most others the JSON parser. */
  mayCount: string;
}

/** Text that no JSON writer escapes. */
const VERBATIM = /^[\w.:-]+$/;

/** A backslash as JSON writes it, which is two of them. */
const BACKSLASH = "char(92, 92)";

function textAt(json: string, keys: string[]): string {
  return keys.length ? `JSONExtract(${json}, ${keys.map(literal).join(", ")}, 'String')` : json;
}

function fits(text: string, patterns: Pattern[]): string {
  const values = patterns.flatMap((one) => (typeof one === "object" ? [] : literal(String(one))));
  const ends = patterns.flatMap((one) => {
    if (typeof one !== "object") return [];
    return "starts_with" in one
      ? `startsWith(${text}, ${literal(one.starts_with)})`
      : `endsWith(${text}, ${literal(one.ends_with)})`;
  });
  return `(${[...(values.length ? [`${text} IN (${values.join(", ")})`] : []), ...ends].join(" OR ")})`;
}

const all = (tests: string[]): string => `(${tests.join(" AND ") || 1})`;
const any = (tests: string[]): string => `(${tests.join(" OR ") || 0})`;

export function tagSql({ tag }: Profile): TagSql {
  const queryKeys = keysOf(tag.query);
  const isInQuery = (path: string): boolean => keysOf(path).length > queryKeys.length && isWithin(path, tag.query);
  const paths = [
    tag.project,
    tag.query,
    tag.cache_hit ?? [],
    ...[tag.ours, tag.only, tag.ignore].map((some) => Object.keys(some)),
  ].flat();
  // A tuple's elements cannot have just any name. Other keys cost a parse of their own.
  const elements = [...new Set(paths.map((path) => keysOf(path)[0] ?? ""))].filter((key) =>
    /^(?!null$)[a-z]\w*$/i.test(key),
  );
  const field = (path: string): string => {
    const [first = "", ...rest] = keysOf(path);
    return elements.includes(first)
      ? textAt(`tupleElement(_tags, ${elements.indexOf(first) + 1})`, rest)
      : textAt("_comment", keysOf(path));
  };
  const tests = (some: Conditions, join: typeof all): TagSql["meetsOnly"] => {
    const { ofRow = [], ofVariant = [] } = Object.groupBy(Object.entries(some), ([path]) =>
      isInQuery(path) ? "ofVariant" : "ofRow",
    );
    return {
      ofRow: join(ofRow.map(([path, patterns]) => fits(field(path), patterns))),
      ofVariant: join(
        ofVariant.map(([path, patterns]) => fits(textAt("variant", keysOf(path).slice(queryKeys.length)), patterns)),
      ),
    };
  };
  // Only an object has fields. So if `only` needs some field of the query to be there, every counted query is an object.
  const isAlwaysObject = Object.entries(tag.only).some(
    ([path, patterns]) => isInQuery(path) && !meetsAll({}, { [path]: patterns }),
  );
  const prefixes = Object.values(tag.only).flatMap((patterns) =>
    patterns.length === 1 ? (valueAt(patterns, "0.starts_with") ?? []) : [],
  );
  const needle = [...prefixes, queryKeys.at(-1)].find(
    (text) => /^[a-z]/i.test(String(text)) && VERBATIM.test(String(text)),
  );

  const ours = Object.entries(tag.ours).map(([path, patterns]) => fits(field(path), patterns));

  // The quick search takes an escaped backslash before a quote for an escaped quote, so it is shown none.
  const masked = `replaceAll(_comment, ${BACKSLASH}, char(1))`;

  const tags = elements.length
    ? `JSONExtract(_comment, ${literal(`Tuple(${elements.map((key) => `${identifier(key)} String`).join(", ")})`)})`
    : "0";

  return {
    joined: `ARRAY JOIN [${parsable("log_comment")}] AS _comment`,
    parsed: `${tags} AS _tags`,
    project: withBigIntegers(field(tag.project)),
    // Taking the query from `parsed` saves a second parse, but drops a string's quotes, so that a tenant's text would
    // become JSON of their own making. That is safe only where no string can count.
    variant: isAlwaysObject ? field(tag.query) : `JSONExtractRaw(_comment, ${queryKeys.map(literal).join(", ")})`,
    spelling: `replaceAll(trimBoth(${queryKeys.reduce((json, key) => `simpleJSONExtractRaw(${json}, ${literal(key)})`, masked)}), char(1), ${BACKSLASH})`,
    isBroken: "startsWith(_comment, '{') AND NOT isValidJSON(_comment)",
    isHit: tag.cache_hit ? fits(field(tag.cache_hit), [true, 1]) : "0",
    isOurs: ours.length ? all(ours) : "0",
    meetsOnly: tests(tag.only, all),
    isIgnored: tests(tag.ignore, any),
    mayCount: needle ? `position(log_comment, ${literal(`"${needle}`)}) > 0` : "log_comment != ''",
  };
}

/** An object's entries in order, without the ignored keys. ClickHouse drops the whitespace as it extracts. */
function shapeOf(json: string, ignored: string[][], depth: number): string {
  const entry = `entry${depth}`;
  const FIELD = tupleFields(entry, ["key", "value"]);
  const { whole = [], inner = [] } = Object.groupBy(ignored, (keys) => (keys.length === 1 ? "whole" : "inner"));
  const kept = `arrayFilter(${entry} -> NOT has([${whole.flat().map(literal).join(", ")}], ${FIELD.key}), JSONExtractKeysAndValuesRaw(${json}))`;
  const nested = [...Map.groupBy(inner, ([key = ""]) => key)].map(
    ([key, paths]) =>
      `${FIELD.key} = ${literal(key)}, ${shapeOf(
        FIELD.value,
        paths.map((keys) => keys.slice(1)),
        depth + 1,
      )}`,
  );
  const entries = nested.length
    ? `arrayMap(${entry} -> (${FIELD.key}, multiIf(${nested.join(", ")}, ${FIELD.value})), ${kept})`
    : kept;
  return `if(startsWith(${json}, '{'), toString(arraySort(${entries})), ${json})`;
}

/** A number for the shape of `variant`. */
export function shapeHash({ shape_ignores }: Profile): string {
  return `sipHash64(${shapeOf("variant", shape_ignores.map(keysOf), 0)})`;
}
