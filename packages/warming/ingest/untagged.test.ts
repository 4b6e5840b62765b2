import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { simulate } from "../../../test/judge/cache.ts";
import { fleetAsks } from "../../../test/judge/fleet.ts";
import { STYLES } from "../../../test/judge/sql.ts";
import { forerunner } from "../../../test/support/cli.ts";
import { FIRST_DAY } from "../../../test/support/judged.ts";
import { range } from "../../../test/support/random.ts";
import { scratchDir, scratchFile } from "../../../test/support/scratch.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { sampleLog } from "../../hosts/local/sample/log.ts";
import { describeDateBreaks } from "./date-breaks.ts";
import { readTrace } from "./trace.ts";
import { asUntagged } from "./untagged.ts";

const world = await useWorld();

const TENANTS = {
  "site_id = 7": "7",
  'e0."site_id"=-7': "-7",
  "`site_id` == 'a-b'": "a-b",
  "site_id = _CAST('a', 'UUID')": "a",
  "site_id = CAST('a' AS UUID)": "a",
  "site_id = 'a'::UUID": "a",
  "toString(site_id) = toString(toUInt64(7))": "7",
  "and(equals(events.site_id, 7), 1)": "7",
  "site_id IN (7)": "7",
  "site_id in ['a']": "a",
  "site_id IN (toUUID('a'))": "a",
  "site_id IN _CAST(['a'], 'Array(String)')": "a",
  "site_id IN (_CAST('[\\'a\\']', 'Array(String)'))": "a",
  "a.site_id = b.site_id AND a.site_id = 7 AND b.site_id = '7'": "7",
  "in((site_id AS x), tuple(7))": "7",
  "in((site_id AS x), tuple(7)) AND (cut short": "7",
  "Attributes['site_id'] = 'a'": "a",
  "simpleJSONExtractString(labels, 'site_id') = 'a'": "a",
  "JSONExtract(labels, 'site_id', 'String') IN ('a')": "a",
  "in((site_id AS x), tuple(7)) /* written out again */": "7",
  "Attributes['site_id'] = 'a' /* written out again */": "a",
  "site_id = 7 -- was site_id = 8": "7",
  "site_id = 7 SETTINGS log_comment = 'was site_id = 8'": "7",
  "in(site_id, tuple(7, 8))": "",
  "notIn(site_id, tuple(7))": "",
  "page = 'site_id' AND n = 7": "",
  "site_id IN (7, 8)": "",
  "site_id IN (toUUID('a'), toUUID('b'))": "",
  "site_id IN _CAST(['a', 'b'], 'Array(String)')": "",
  "site_id = 7 OR site_id = 8": "",
  "site_id != 7": "",
  "site_id >= 7": "",
  "site_id NOT IN (7)": "",
  "notEquals(site_id, 7)": "",
  "website_id = 7": "",
  "equals(website_id, 7)": "",
};

test("the tenant is the one value that the SQL compares the column with", async () => {
  const conditions = Object.keys(TENANTS);
  await world.addLog(
    conditions.map((where) => ({
      id: where,
      time: world.ago(0),
      ms: 1,
      untagged: { query: `SELECT 1 WHERE ${where}` },
    })),
  );
  const { source } = asUntagged(await world.reader(), "site_id");
  const found = await world.clickhouse(
    `SELECT query_id, JSONExtractString(log_comment, 'tenant') FROM ${source} FORMAT JSONCompactEachRow`,
  );
  expect(Object.fromEntries(found.split("\n").map((line) => JSON.parse(line)))).toEqual(TENANTS);
});

/** How many different queries these texts are taken for. */
async function countQueries(texts: string[]) {
  await world.addLog(texts.map((query, n) => ({ id: `q${n}`, time: world.ago(0), ms: 1, untagged: { query } })));
  const { source } = asUntagged(await world.reader(), "site_id");
  return Number(await world.clickhouse(`SELECT uniqExact(log_comment) FROM ${source}`));
}

const SELECT = "select count() from hits where site_id = 7";

test.each([
  ["alone", "", (comment) => ` SETTINGS log_comment = ${comment}`],
  ["in lower case, on its own line", "", (comment) => `\nsettings log_comment=${comment}`],
  ["first", " SETTINGS max_threads = 4", (comment) => ` SETTINGS log_comment = ${comment}, max_threads = 4`],
  ["last", " SETTINGS max_threads = 4", (comment) => ` SETTINGS max_threads = 4, log_comment = ${comment}`],
  ["between others", " SETTINGS a = 1, b = 2", (comment) => ` SETTINGS a = 1, log_comment = ${comment}, b = 2`],
  ["before a format", " FORMAT JSON", (comment) => ` SETTINGS log_comment = ${comment} FORMAT JSON`],
])("a log_comment in the SQL does not make another query: %s", async (_, without, withComment) => {
  const comments = [`'{"user_id":1}'`, "'it\\'s, 2026-03-01'", "'it''s https://example.com'", "''"];
  expect(await countQueries([without, ...comments.map(withComment)].map((end) => SELECT + end))).toBe(1);
});

test("another setting does, and so does a filter on a column called log_comment", async () => {
  const ends = ["SETTINGS limit = 1", "SETTINGS limit = 2", "AND log_comment = 'a'", "AND log_comment = 'b'"];
  expect(await countQueries(ends.map((end) => `${SELECT} ${end}`))).toBe(4);
});

test("the sample's log gives the same requests by its SQL as by its tags", { tags: "slow" }, async () => {
  await world.addLog(sampleLog(new Date(world.ago(0))));
  const span = [world.ago(0) / 1000 - 28 * 86_400, world.ago(0) / 1000];
  const requestsOf = async (reader) =>
    (await readTrace(reader, span)).variants.map(({ project_id, rows }) => `${project_id}: ${rows}`).sort();
  const tagged = await requestsOf(await world.reader());
  expect(tagged).not.toEqual([]);
  expect(await requestsOf(asUntagged(await world.reader(), "team_id"))).toEqual(tagged);
});

const { log } = simulate(
  fleetAsks({ seed: "sql", projects: 25, start: FIRST_DAY + 10.5 * 86_400, days: 4, pollers: 0 }),
  {
    ttl: 0,
  },
);

test("from a live ClickHouse, coverage names times that are not rounded, and a wrong name; a tagged read points here", {
  tags: "slow",
}, async () => {
  const [column, sqlOf] = STYLES.Langfuse;
  await world.addLog(
    log.map((row, n) => ({ id: `q${n}`, time: row.time * 1000, ms: row.ms, untagged: { query: sqlOf(row) } })),
  );
  const runs = [["--untagged", column], ["--untagged", "org"], []].map((args) =>
    forerunner(["coverage", ...args], world.commandEnv()),
  );
  const [unrounded, wrong, tagged] = (await Promise.all(runs)).map(({ stdout }) => stdout);
  expect(unrounded).toMatch(/an estimate.* 100% of the log's .* had one tenant[\s\S]*not rounded/);
  expect(wrong).toContain("No query has one tenant in org");
  expect(tagged).toContain("--untagged NAME");
  expect(unrounded + wrong + tagged).not.toContain("secret_column");
});

test("from a file with no comments, savings and the report give an estimate, and show no SQL", {
  tags: "slow",
}, async () => {
  const [, sqlOf] = STYLES.Plausible;
  const lines = log.map((row) => `${row.time},${row.ms},${row.tags.team_id},"${sqlOf(row)}"`);
  const file = await scratchFile(
    "log.csv",
    ["event_time,query_duration_ms,quota_key,query", ...lines, `${log[9].time},5,a,INSERT INTO t SELECT 1`].join("\n"),
  );
  const page = join(scratchDir(), "report.html");
  const savings = await forerunner(["savings", "--json", "--query-log", file, "--untagged", "quota_key"]);
  const report = await forerunner(["report", "--out", page, "--query-log", file, "--untagged", "site_id"]);
  expect(savings.json().warming).toMatchObject({
    cache: { log_shows: 0 },
    untagged: { selects: log.length, with_tenant: 1 },
  });
  expect(readFileSync(page, "utf8")).toMatch(
    /This is an estimate from the queries&#39; SQL[\s\S]*Having one shared cache[\s\S]*1 hour/,
  );
  expect(JSON.stringify([savings, report, readFileSync(page, "utf8")])).not.toContain("secret_column");
});

test.each([
  ["--untagged a.b", "the bare name of a column"],
  ["--untagged site_id --warms warms.jsonl", "never shows a query"],
  ["--untagged site_id --application package.json", "takes no profile"],
])("savings %s is refused", async (args, message) => {
  expect(await forerunner(["savings", ...args.split(" ")])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining(message),
  });
});

const midnight = (time: number) => Math.floor(time / 86_400) * 86_400;
const stamp = (time: number) => new Date(time * 1000).toISOString().slice(0, 19);
const since = (time: number) => `ts >= '${stamp(midnight(time) - 6 * 86_400)}'`;

/** Each of these is asked once a day, for five days. */
async function traceOfDaily(wheres: Record<string, (time: number) => string>) {
  const rows = Object.entries(wheres).flatMap(([name, where]) =>
    range(5).map((day) => {
      const at = world.ago((day + 1) * 86_400_000);
      const query = `SELECT count() FROM hits WHERE site_id = '${name}' AND ${where(at / 1000)}`;
      return { id: name + day, time: at, ms: 900, untagged: { query } };
    }),
  );
  await world.addLog(rows);
  return readTrace(asUntagged(await world.reader(), "site_id"), [
    world.ago(0) / 1000 - 7 * 86_400,
    world.ago(0) / 1000,
  ]);
}

test("constants, old dates and comments do not keep a query from being the same each day, but any other literal does", async () => {
  const same = {
    divisor: (time) => `${since(time)} AND took / 1000000000 < 5 SETTINGS max_memory_usage = 2000000000`,
    "old date": (time) => `${since(time)} AND signed_up > '2008-01-01 00:00:00'`,
    microseconds: (time) => `ts >= ${midnight(time)}000000`,
    nanoseconds: (time) => `ts >= ${midnight(time)}000000000`,
    digits: (time) => `toYYYYMMDD(ts) = ${stamp(time).slice(0, 10).replaceAll("-", "")}`,
    comments: (time) => `${since(time)} /* trace ${time.toString(16)} */ ${time % 7 > 3 ? `-- user ${time % 97}` : ""}`,
    "no moving date": () => "took / 1000000000 < 5",
  };
  const trace = await traceOfDaily({ ...same, literal: (time) => `${since(time)} AND page = '-- ${time % 97}'` });
  const counts = Map.groupBy(trace.variants, ({ project_id }) => project_id);
  expect([...counts].filter(([, own]) => own.length > 1).map(([name]) => name)).toEqual(["literal"]);
  expect([counts.size, counts.get("no moving date")[0].dated_on, describeDateBreaks(trace)]).toEqual([8, 0, []]);
});

test.each([
  ["a month to date", (time) => `ts >= '2026-03-01' AND ts < '${stamp(midnight(time))}'`, /month to date/],
  [
    "the start of summer time",
    (time) => `ts >= ${midnight(time) - (time > Date.parse("2026-03-13") / 1000 ? 7200 : 3600)}`,
    /shifted by an hour around 2026-03-13/,
  ],
])("%s is named as the cause", async (_, where, cause) => {
  expect(describeDateBreaks(await traceOfDaily({ a: where }))).toEqual([expect.stringMatching(cause)]);
});
