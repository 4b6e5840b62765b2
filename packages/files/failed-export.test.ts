import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { postHogLog, read, readEvents, utf16 } from "../../test/support/files.ts";
import { eventsFile } from "../cli/data/events-file.ts";
import { projectsFile } from "../cli/data/projects-file.ts";

const ERROR =
  "Code: 241. DB::Exception: Memory limit exceeded, while reading 'secret'. (MEMORY_LIMIT_EXCEEDED) (version 25.3.1.1 (official build))";
const CAUSE = "the export ends with ClickHouse's error 241 (MEMORY_LIMIT_EXCEEDED), so rows are missing";
const CSV = `team_id,timestamp,event\n${"1,0,view\n".repeat(40_000)}`;
const LINE = '{"team_id":1,"timestamp":0}\n';
const META = [{ name: "team_id" }, { name: "timestamp" }];

test.each([
  ["JSON Lines, as a row", `${LINE}{"exception": "${ERROR}"}\n`],
  ["JSON Lines, as text", `${LINE.repeat(20_000)}${ERROR}\n`],
  ["JSON arrays", `["team_id","timestamp"]\n[1,0]\n["${ERROR}"]\n`],
  ["a JSON document", JSON.stringify({ meta: META, data: [], rows: 0, exception: ERROR }, null, "\t")],
  ["CSV", `${CSV}${ERROR}\n`],
  ["CSV, in the middle of a cell", `${CSV}1,0,vi${ERROR}\n`],
  ["TSV, in a frame", `team_id\ttimestamp\n1\t0\n\r\n__exception__\r\nabcd\r\n${ERROR}\n133 abcd\r\n__exception__\r\n`],
  ["gzip", gzipSync(`${CSV}${ERROR}\n`)],
  ["UTF-16", utf16(`${LINE}${ERROR}\r\n`)],
  ["Parquet", `PAR1\x15\x04\x00${ERROR}\n`],
  ["a file with nothing else", `${ERROR}\n`],
])("ClickHouse's error at the end of %s is named", async (_, content) => {
  await expect(readEvents(content)).rejects.toThrow(CAUSE);
});

test("the error does not become a project", async () => {
  await expect(read(projectsFile, `id,name\n1,Acme\n${ERROR}\n`)).rejects.toThrow(CAUSE);
});

test("the error's text is not repeated, since it may quote the data", async () => {
  await expect(readEvents(`${LINE}${ERROR}\n`)).rejects.not.toThrow("secret");
});

test.each([
  `event_time\tlog_comment\texception\n0\t{}\t${ERROR}\n`,
  `exception\tevent_time\tlog_comment\n${ERROR}\t0\t{}\n`,
  `event_time,log_comment,exception\n0,{},"${ERROR}"\n`,
  `${JSON.stringify({ event_time: 0, log_comment: "{}", exception: ERROR })}\n`,
  `${JSON.stringify({ exception: ERROR, event_time: 0, log_comment: "{}" })}\n`,
])("a log whose last query failed is read: %#", async (log) => {
  expect(await read(postHogLog, log)).toHaveLength(1);
});

test.each([
  [`${LINE}{"team_id":NaN,"timestamp":0}\n`, "line 2: has NaN, which JSON does not allow"],
  ['{"team_id":1,"timestamp":0,"note":"NaN \\" NaN","ratio":-Infinity}', "line 1: has -Infinity"],
  ['[\n{"team_id":1,"timestamp":0},\n{"team_id":1,"timestamp":0,"ratio":Infinity}\n]', "line 3: has Infinity"],
  [`${LINE}{"team_id":"NaN",\n`, "line 2: is not a JSON object"],
])("JSON that cannot be parsed is refused by its cause: %#", async (content, cause) => {
  await expect(readEvents(content)).rejects.toThrow(cause);
});

test("a NaN in a JSON column is named, and its row is not taken for one with no project", async () => {
  const table = 'timestamp\tproperties\n0\t{"account":1}\n0\t{"account":2,"ratio":NaN}\n';
  await expect(read(eventsFile({ projectColumn: "properties.account" }), table)).rejects.toThrow(
    "line 3: properties.account: has NaN",
  );
});
