import { truncate } from "node:fs/promises";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { scratchFile } from "../../test/support/cli.ts";
import { eventsFile, projectsFile, scansFile } from "../cli/data/kinds.ts";
import { checkFile, type FileKind, readFileAs } from "./read.ts";
import { parseTime } from "./times.ts";

const read = async <Item>(kind: FileKind<Item>, content: string | Uint8Array) =>
  Array.fromAsync(readFileAs(await scratchFile("data", content), kind));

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
  ["epoch times", `${HEADER}\n1,${NAME},,1,1798639200\n2,,1,0,1767312000000\n`],
  ["a JSON array", JSON.stringify(CLEAN, null, 2)],
  ["JSON Lines", `${CLEAN.map((row) => JSON.stringify({ ...row, id: Number(row.id) })).join("\n\n")}\n`],
])("projects from %s read as the clean file does", async (_, content) => {
  expect((await read(projectsFile, content)).map(({ project }) => project)).toEqual(CLEAN);
});

test.each([
  ["a database", '1\t0\t"Winter sale\n2\t0\ta\\\\b\n3\t0\t27"\n', ['"Winter sale', "a\\b", '27"']],
  ["a database, with whole quotes", '1\t0\t"Sale"\n', ['"Sale"']],
  ["a spreadsheet, with quotes", '1\t0\tC:\\new\r\n2\t0\t"27"" screen"\r\n', ["C:\\new", '27" screen']],
  ["a spreadsheet, with a line break", '1\t0\t"a\n\nb"\n2\t0\t"c"\n', ["a\n\nb", "c"]],
  ["a spreadsheet, with a tab", '1\t0\t"a\tb"\n', ["a\tb"]],
  ["no escaping at all", "1\t0\tC:\\new\n2\t0\t\\d+\n", ["C:\\new", "\\d+"]],
])("tab-separated text from %s is told by its first such cell, however late", async (_, rows, names) => {
  const events = await read(eventsFile(), `team_id\ttimestamp\tevent\n${"1\t0\tplain\n".repeat(40_000)}${rows}`);
  expect(events.slice(40_000).map(([, , name]) => name)).toEqual(names);
});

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
  await expect(checkFile(path, eventsFile())).rejects.toThrow(/line 50001: is over the limit of 16,000,000 bytes/);
});

test("one date that settles the order does so for the whole file, however late it comes", async () => {
  const rows = await read(eventsFile(), `team_id,timestamp\n${"1,02/01/2026\n".repeat(6000)}1,30/12/2026\n`);
  expect([rows.length, rows[0]?.[1]]).toEqual([6001, Date.UTC(2026, 0, 2)]);
});

test.each([
  ["team_id,timestamp\n1,02/01/2026\n", /line 2: timestamp: .* day or the month first/],
  ["team_id,timestamp\n1,30/12/2026\n1,12/30/2026\n", /line 3: timestamp: "12\/30\/2026" is not a time/],
  ['Title\n\nteam_id,timestamp,event\n1,2026-01-01,"a\nb"\n\n1,2026-02-30,c\n', /line 7: timestamp/],
  ["team_id,timestamp\n,2026-01-01\n", /line 2: team_id: is empty/],
  ["team_id,timestamp\n1.23457E+11,2026-01-01\n", /spreadsheet/],
  ["team_id,timestamp\n1,2026-01-01,extra\n", /line 2: has 3 cells, but the header has 2/],
  ['team_id,timestamp\n1,"2026-01-01\n2,2026-01-01\n', /line 2: a quote/],
  ["team_id,when\n1,2026-01-01\n", /no column "timestamp" among: team_id, when/],
  ["team_id,Team ID,timestamp\n", /team_id stands twice/],
  ['{"team_id":1,"timestamp":0}\n{"team_id":\n', /line 2: is not a JSON object/],
  ["", /empty/],
  ["PK\x03\x04", /workbook/],
  ["PAR1 and then nothing", /data: .*parquet/i],
  [Buffer.from("team_id,timestamp,event\n1,2026-01-01,caf\xe9\n", "latin1"), /line 2: event: is not UTF-8/],
  [Buffer.from("\ufeffteam_id,timestamp\n", "utf16le"), /UTF-8/],
  ['{"team_id":1,"timestamp":0,"event":"\\ud83d"}', /line 1: event: is not UTF-8/],
  [
    Buffer.from(`team_id,timestamp,event\n${"1,2026-01-01,x\n".repeat(30_000)}1,2026-01-01,caf\xe9\n`, "latin1"),
    /not UTF-8/,
  ],
])("a bad file is refused with its cause: %#", async (content, message) => {
  await expect(read(eventsFile(), content)).rejects.toMatchObject({
    name: "InputError",
    message: expect.stringMatching(message),
  });
});

test("a file past a limit is refused", async () => {
  const path = await scratchFile("huge.csv", "");
  await truncate(path, scansFile.maxBytes + 1);
  await expect(readFileAs(path, scansFile).next()).rejects.toThrow(/the limit is 500,000,000 bytes/);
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
