import { truncate } from "node:fs/promises";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { open, postHogLog, read, readEvents, utf16 } from "../../test/support/files.ts";
import { scratchFile } from "../../test/support/scratch.ts";
import { eventsFile } from "../cli/data/events-file.ts";
import { untaggedLogFile } from "../cli/data/log-file.ts";
import { projectsFile } from "../cli/data/projects-file.ts";
import { scansFile } from "../cli/data/scans-file.ts";
import { openFile } from "./read.ts";
import { parseTime } from "./times.ts";

const CLEAN = [
  { id: "1", name: 'Café; "Ltd"', parent_id: null, ai_approved: true, last_engaged_at: "2026-12-30T14:00:00.000Z" },
  { id: "2", name: null, parent_id: "1", ai_approved: false, last_engaged_at: "2026-01-02T00:00:00.000Z" },
];
const HEADER = "id,name,parent_id,ai_approved,last_engaged_at";
const NAME = '"Café; ""Ltd"""';

test.each([
  ["psql", `${HEADER}\n1,${NAME},,t,2026-12-30 14:00:00+00\n2,,1,f,2026-01-02 01:00:00+01\n`],
  [
    "psql's aligned table",
    ` ${HEADER.replaceAll(",", " | ")}\n----+----+---\n 1 | Café; "Ltd" |  | t | 2026-12-30 14:00:00+00\n 2 | | 1 | f | 2026-01-02\n(2 rows)\n\n`,
  ],
  [
    "a European spreadsheet",
    `\ufeffsep=;\r\nProjects, December;;;;\r\n\r\nID;Name;Parent ID;AI Approved;Last Engaged At;\r\n1;${NAME};;TRUE;30.12.2026 14:00;\r\n;;;;;\r\n2;;1;;02.01.2026;\r\n`,
  ],
  ["an American spreadsheet", `${HEADER}\r1,${NAME},,Yes,12/30/2026 2:00 PM\r2,,1,No,1/2/2026 12:00 AM`],
  [
    "a sheet with a line break in a heading",
    `${HEADER},"Our\nnotes"\n1,${NAME},,1,2026-12-30 14:00,\n2,,1,0,2026-01-02,x\n`,
  ],
  [
    "Excel, as Unicode text",
    utf16(`${HEADER.replaceAll(",", "\t")}\r\n1\t${NAME}\t\tTRUE\t30.12.2026 14:00\r\n2\t\t1\tFALSE\t02.01.2026\r\n`),
  ],
  [
    "PowerShell's Export-Csv, in big-endian UTF-16",
    utf16(
      `#TYPE System.Data.DataRow\r\n"${HEADER.replaceAll(",", '","')}"\r\n"1",${NAME},,"True","12/30/2026 2:00:00 PM"\r\n"2","","1","False","1/2/2026 12:00:00\u202fAM"\r\n`,
    ).swap16(),
  ],
  [
    "PowerShell's Export-Csv with tabs",
    `"${HEADER.replaceAll(",", '"\t"')}"\r\n"1"\t${NAME}\t""\t"True"\t"2026-12-30 14:00"\r\n""\t""\t""\t""\t""\r\n"2"\t\t"1"\t"False"\t"2026-01-02"\r\n`,
  ],
  ["PowerShell's ConvertTo-Json", utf16(JSON.stringify(CLEAN, null, 4).replaceAll("\n", "\r\n"))],
  [
    "psql's table with borders",
    `+--+--+\n| ${HEADER.replaceAll(",", " | ")} |\n+--+--+\n| 1 | Café; "Ltd" | | t | 2026-12-30 14:00 |\n| 2 | | 1 | f | 2026-01-02 |\n+--+--+\n(2 rows)\n`,
  ],
  [
    "psql's \\copy as text",
    `${HEADER.replaceAll(",", "\t")}\n1\tCafé; "Ltd"\t\\N\tt\t2026-12-30 14:00:00+00\n2\t\\N\t1\tf\t2026-01-02\n`,
  ],
  ["a block of Markdown", `\`\`\`csv\n${HEADER}\n1,${NAME},,1,2026-12-30 14:00\n2,,1,0,2026-01-02\n\`\`\`\n`],
  ["flags with exponents", `${HEADER}\n1,${NAME},,1E+00,2026-12-30 14:00\n2,,1,0E+00,2026-01-02\n`],
  ["epoch times", `${HEADER}\n1,${NAME},,1,1798639200\n2,,1,0,1767312000000\n`],
  ["Go, and Kibana", `${HEADER}\n1,${NAME},,1,2026-12-30 15:00:00 +0100 CET\n2,,1,0,"Jan 2, 2026 @ 00:00:00.000"\n`],
  ["SQL's quotes", `${HEADER}\n1,${NAME},,1,'2026-12-30 14:00:00'\n2,,1,0,2026-01-02 00:00:00 +0000 UTC m=+0.01\n`],
  ["DBeaver's JSON", JSON.stringify({ "SELECT *\nFROM projects": CLEAN }, null, "\t")],
  ["an API's answer on one line", JSON.stringify({ count: 2, results: CLEAN })],
  ["pandas' split", JSON.stringify({ columns: Object.keys(CLEAN[0]), index: [0, 1], data: CLEAN.map(Object.values) })],
  ["a JSON array", JSON.stringify(CLEAN, null, 2)],
  ["JSON Lines", `${CLEAN.map((row) => JSON.stringify({ ...row, id: Number(row.id) })).join("\n\n")}\n`],
])("projects from %s read as the clean file does", async (_, content) => {
  expect((await read(projectsFile, content)).map(({ project }) => project)).toEqual(CLEAN);
});

test.each([
  ["a database", '1\t0\t"Winter sale\n2\t0\ta\\\\b\n3\t0\t27"\n', ['"Winter sale', "a\\b", '27"']],
  ["a database, with whole quotes", '1\t0\t"Sale"\n', ['"Sale"']],
  ["a spreadsheet, with quotes", '1\t0\tC:\\data\r\n2\t0\t"27"" screen"\r\n', ["C:\\data", '27" screen']],
  ["a spreadsheet, with a line break", '1\t0\t"a\n\nb"\n2\t0\t"c"\n', ["a\n\nb", "c"]],
  ["a spreadsheet, with a tab", '1\t0\t"a\tb"\n', ["a\tb"]],
  ["a spreadsheet, with a comma", '1\t0\t"Acme, Inc."\n', ["Acme, Inc."]],
  [
    "a database, with names that look quoted",
    `1\t0\t"a""b"\n1\t0\t"open\n2\t0\tview\n3\t0\tscreen 15"\n`,
    ['a"b', '"open', "view", 'screen 15"'],
  ],
  ["no escaping at all", "1\t0\tC:\\new\\data\n2\t0\t\\d+\n", ["C:\\new\\data", "\\d+"]],
])("tab-separated text from %s is read rightly, also late in a long file", async (_, rows, names) => {
  const events = await read(eventsFile(), `team_id\ttimestamp\tevent\n${"1\t0\tplain\n".repeat(40_000)}${rows}`);
  expect(events.slice(40_000).map(([, , name]) => name)).toEqual(names);
});

test("a spreadsheet's tab-separated cells may hold JSON and line breaks, in any column", async () => {
  const comment = JSON.stringify({ team_id: 7, query: { filter: "a\\b" } }, null, 2);
  for (const text of [comment, comment.replaceAll("\n", "")]) {
    const cell = `"${text.replaceAll('"', '""')}"`;
    for (const table of [
      `log_comment\tevent_time\n${`${cell}\t0\n`.repeat(3)}`,
      `event_time\tlog_comment\n${`0\t${cell}\n`.repeat(3)}`,
    ])
      expect((await read(postHogLog, table)).map(({ comment }) => comment)).toEqual([text, text, text]);
  }
});

test.each([
  ['event\tteam_id\ttimestamp\n"open\t1\t0\n15"\t2\t0\n"a\nb"\t3\t0\n'],
  ['team_id\ttimestamp\tevent\n1\t0\t"open\n2\t0\tview\n3\t0\t15"\n4\t0\t"a\nb"\n'],
])("a quoted cell that would swallow a row is refused: %#", async (table) => {
  await expect(readEvents(table)).rejects.toThrow(/line 2: a quote opens here and closes on a later line/);
});

test("each line of a file with one column is a row", async () => {
  const projects = await read(projectsFile, 'id\n"open\na,b\n15"\n');
  expect(projects.map(({ project }) => project.id)).toEqual(['"open', "a,b", '15"']);
});

test.each(["timestamp", "Timestamp"])("%s wins over a header that is only like it", async (header) => {
  expect(await readEvents(`_timestamp,team_id,${header}\n2026-01-02,7,0\n`)).toEqual([["7", 0, ""]]);
});

test("a column under two of its names is read by the first, and both are told", async () => {
  const table = "team_id,timestamp,event_name,event\n7,0,error,unstruct\n";
  expect(await readEvents(table)).toEqual([["7", 0, "unstruct"]]);
  expect((await open(eventsFile(), table)).doubled).toEqual([{ column: "name", headers: ["event", "event_name"] }]);
});

test.each([
  "team_id,timestamp\nNULL,0\n,0\n\\N,0\n7,0\n",
  '{"timestamp":0}\n{"team_id":null,"timestamp":0}\n{"project_id":8,"timestamp":0}\n{"team_id":7,"timestamp":0}\n',
])("an event with no project is told from the others: %#", async (table) => {
  expect(await readEvents(table)).toEqual([null, null, null, ["7", 0, ""]]);
});

test.each(["[NULL]", "(null)", "<null>", "<nil>", "<NA>", "NaN", "#N/A"])("%s is no project", async (word) => {
  expect(await readEvents(`team_id,timestamp\n${word},0\n`)).toEqual([null]);
});

test("[NULL] is no parent and no time in a projects file", async () => {
  const [{ project }] = await read(projectsFile, "id,parent_id,last_engaged_at\n1,[NULL],[NULL]\n");
  expect(project).toEqual({ id: "1", parent_id: null, last_engaged_at: null });
});

test("[NULL] is no tenant and no query's id in a log", async () => {
  const log = "event_time,query,user,query_id,initial_query_id\n0,SELECT 1,[NULL],q,[NULL]\n";
  expect(await read(untaggedLogFile("user"), log)).toMatchObject([{ isInitial: true, untagged: { user: "" } }]);
});

test.each([
  ["cut inside a character", Buffer.from("team_id,timestamp,event\n1,0,a\xf0\x9f\n", "latin1")],
  ["cut inside a pair", utf16("team_id,timestamp,event\n1,0,a\ud83d\n")],
  ["cut inside an escaped pair", '{"team_id":1,"timestamp":0,"event":"a\\ud83d"}'],
])("a name that was %s is read", async (_, content) => {
  expect(await readEvents(content)).toEqual([["1", 0, "a\ufffd"]]);
});

test("text that names an encoding does not change how the file is read", async () => {
  const name = "<meta charset=shift_jis>é";
  expect(await readEvents(`team_id,timestamp,event\n1,0,${name}\n`)).toEqual([["1", 0, name]]);
});

test.each([
  "'-Nq7x",
  "'=a",
  "1.23 K",
  "12 Mil",
  "1.2M",
  "1E+06",
  "1.23457E+11",
  "7.0",
  "1,234",
  "1.234.567",
  "1 234",
  '="007"',
])("the id %s is refused, as one that an export has changed", async (id) => {
  await expect(readEvents(`team_id\ttimestamp\n${id}\t0\n`)).rejects.toThrow(
    /line 2: team_id: .* looks like an id that/,
  );
});

test.each(["-Nq7x", "3M", "4k", "1e5", "12E4567", "o'brien", "007", "10.0.0.1", "NA", "nan", "None"])(
  "%s is an id",
  async (id) => {
    expect(await readEvents(`team_id\ttimestamp\n${id}\t0\n`)).toEqual([[id, 0, ""]]);
  },
);

test("quotes in psql's table are text", async () => {
  const table = ' team_id | timestamp | event\n---+---+---\n 1 | 0 | "a\n 2 | 0 | b"\n(2 rows)\n';
  expect(await read(eventsFile(), table)).toEqual([
    ["1", 0, '"a'],
    ["2", 0, 'b"'],
  ]);
});

test("a wrong clock's event is kept, outside every window", async () => {
  const events = await read(eventsFile(), "team_id,timestamp\n1,2283-11-11\n1,1900-01-01\n");
  expect(events.map(([, time]) => time)).toEqual([Date.UTC(2105, 0), 0]);
});

test("a line past the limit is found by the check, wherever it is", async () => {
  const row = '{"team_id":1,"timestamp":0}\r\n';
  const path = await scratchFile("long.jsonl", `${row.repeat(50_000)}{"event":"${"x".repeat(17_000_000)}"}`);
  await expect(openFile(path, eventsFile())).rejects.toThrow(/line 50001: is over the limit of 16,000,000 characters/);
});

test("one date that settles the order does so for the whole file, however late it comes", async () => {
  const rows = await read(eventsFile(), `team_id,timestamp\n${"1,02/01/2026\n".repeat(6000)}1,30/12/2026\n`);
  expect([rows.length, rows[0]?.[1]]).toEqual([6001, Date.UTC(2026, 0, 2)]);
});

test.each([
  ["team_id,timestamp\n1,02/01/2026\n", /line 2: timestamp: .* day or the month first/],
  ["team_id,timestamp\n1,30/12/2026\n1,12/30/2026\n", /line 3: timestamp: "12\/30\/2026" is not a time/],
  ['Title\n\nteam_id,timestamp,event\n1,2026-01-01,"a\nb"\n\n1,2026-02-30,c\n', /line 7: timestamp/],
  ["team_id,timestamp\n1,2026-01-01,extra\n", /line 2: has 3 cells, but the header has 2/],
  ['team_id,timestamp\n1,"2026-01-01\n2,2026-01-01\n', /line 2: a quote/],
  ["team_id,when\n1,2026-01-01\n", /no column "timestamp" among: team_id, when/],
  ["Team-ID,Team ID,timestamp\n", /team_id appears twice/],
  ['{"team_id":1,"timestamp":0}\n{"team_id":\n', /line 2: is not a JSON object/],
  ['// exported today\n{"team_id":1,"timestamp":0}\n', /line 1: is a comment or a Markdown fence/],
  ['```json\n[{"team_id":1,"timestamp":0}]\n```\n', /line 1: is a comment or a Markdown fence/],
  ["", /empty/],
  ["PK\x03\x04", /workbook/],
  ["PAR1 and then nothing", /data: .*parquet/i],
  [Buffer.from("team_id,timestamp\ncaf\xe9,2026-01-01\n", "latin1"), /line 2: team_id: .* is not UTF-8/],
  [Buffer.from("team_id,timestamp\n", "utf16le"), /no byte-order mark/],
  ['{"team_id":"\\ud83d","timestamp":0}', /line 1: team_id: .* is not UTF-8/],
  [`team_id,timestamp\n${"1,0\r\n".repeat(30_000)}1,"0\n`, /line 30002: a quote/],
  [`team_id\ttimestamp\n${"1\t0\r\n".repeat(70_000)}1\tsoon\n`, /line 70002: timestamp/],
])("a bad file is refused with its cause: %#", async (content, message) => {
  await expect(read(eventsFile(), content)).rejects.toMatchObject({
    name: "InputError",
    message: expect.stringMatching(message),
  });
});

test("a file past a limit is refused", async () => {
  const path = await scratchFile("huge.csv", "");
  await truncate(path, scansFile.maxBytes + 1);
  await expect(openFile(path, scansFile)).rejects.toThrow(/the limit is 500,000,000 bytes/);
  await expect(read({ ...projectsFile, maxRows: 1 }, "id\n1\n2\n")).rejects.toThrow(/limit of 1 row/);
});

test.each([
  "2026-12-30T14:00Z",
  "2026-12-30 09:00:00-0500",
  "2026-12-30 19:30:00.000 +05:30",
  "2026/12/30 14:00:00 UTC",
  "Wed, 30 Dec 2026 14:00:00 GMT",
  "December 30, 2026 2:00 pm",
  "30-Dec-26 14:00",
  "202612301400",
  "20261230140000000",
  "20261230T140000Z",
  "1798639200.0",
  "1798639200000000",
])("%s is the same moment", (text) => {
  expect(parseTime(text)).toBe(Date.UTC(2026, 11, 30, 14));
});

test.each([
  "46376.5",
  "2026",
  "2026123014",
  "202613301400",
  "2026-13-01",
  "2026-12-30 25:00",
  "2026-12-30 14:00 CET",
  "yesterday",
  "0026-01-01",
])("%s is not guessed at", (text) => {
  expect(() => parseTime(text)).toThrow(/is not a time/);
});

test("a gzipped file reads as its content does, within the same limit, and one that is cut short is refused", async () => {
  for (const text of [
    `team_id,timestamp\n${"é,2026-12-30\n".repeat(50_000)}`,
    '{"team_id":"é","timestamp":"2026-12-30"}\n'.repeat(50_000),
  ]) {
    const packed = gzipSync(text);
    expect(await read(eventsFile(), packed)).toEqual(await read(eventsFile(), text));
    await expect(read({ ...eventsFile(), maxBytes: 500_000 }, packed)).rejects.toThrow(
      "unpacked, it is over the limit",
    );
    await expect(read(eventsFile(), packed.subarray(0, -20))).rejects.toThrow("damaged or cut short");
  }
});

test("a log's comment is refused only if its project could not be decoded", async () => {
  const log = (comment: string) => Buffer.from(`event_time\tlog_comment\n0\t${comment}\n`, "latin1");
  expect((await read(postHogLog, log('{"team_id":7,"query":"\xe9"}')))[0].comment).toBe(
    '{"team_id":7,"query":"\ufffd"}',
  );
  await expect(read(postHogLog, log('{"team_id":"caf\xe9"}'))).rejects.toThrow(/line 2: log_comment: the project/);
});

test("a log's comment is read without the NULs that pad it, which would keep it from being JSON", async () => {
  const [{ comment }] = await read(postHogLog, 'event_time\tlog_comment\n0\t{"team_id":7}\\0\\0\n');
  expect(comment).toBe('{"team_id":7}');
});

test("no odd cell of a TSV changes how another row is read", async () => {
  const comments = ['{"a":"^/blog/\\\\d+"}', `{"a":"it's"}`, '{"a":"say \\"hi\\""}'];
  const escaped = (text: string) => text.replace(/[\\']/g, "\\$&");
  for (const odd of ['{"path":"C:\\\\data"}', "C:\\data", '"a,b"', '"open', "x\t"]) {
    const rows = [...comments.map(escaped), odd].map((comment) => `2026-12-28 10:00:00\t${comment}`);
    const log = await read(postHogLog, ["event_time\tlog_comment", ...rows].join("\n"));
    expect(log.slice(0, 3).map(({ comment }) => comment)).toEqual(comments);
  }
});

test("the header is the first line that has the columns, whatever a later line holds", async () => {
  const query = "SELECT day, type, event_time, query, page FROM t GROUP BY day, type, event_time, query, page";
  expect(await read(untaggedLogFile("site"), `event_time\tquery\n2026-12-28 10:00:00\t${query}\n`)).toHaveLength(1);
  await expect(
    readEvents("team_id,timestamp\n1,2026-12-21\nteam_id,timestamp,event\n2,2026-12-28,a\n"),
  ).rejects.toThrow(/line 3: .*second export/);
});

test.each([
  ['event_time,log_comment\n2026-12-20,"{\\"a\\":7,\\"b\\":1}"\n', /line 2: .*escaped with backslashes.*escape=/],
  ['{"event_time":{"0":1,"1":2},"log_comment":{"0":"a","1":"b"}}', /orient="records"/],
])("the log %j is refused by its cause", async (content, cause) => {
  await expect(read(postHogLog, content)).rejects.toThrow(cause);
});

test("a duration may have separators for thousands", async () => {
  const rows = ["1,211", "1.211", "1 211", "1,211,000", "1,211.00", "12.5"].map((ms) => `2026-12-20;;${ms}`);
  const log = await read(postHogLog, ["event_time;log_comment;query_duration_ms", ...rows].join("\n"));
  expect(log.map(({ ms }) => ms)).toEqual([1211, 1211, 1211, 1_211_000, 1211, 13]);
});
