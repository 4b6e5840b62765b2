import { expect, test } from "vitest";
import { open, postHogLog } from "../../test/support/files.ts";
import { eventsFile } from "../cli/data/events-file.ts";

const ROWS = [1, 2].map((team_id) => ({ team_id, timestamp: 0 }));
const META = [
  { name: "team_id", type: "UInt64" },
  { name: "timestamp", type: "DateTime" },
];

async function whyPartial(kind, content: string) {
  const file = await open(kind, content);
  await Array.fromAsync(file.batches());
  return file.partial;
}

test.each([
  [{ next: "https://example.com/?page=2", results: ROWS }, 'its "next" says that there are more than its 2 rows'],
  [{ next: null, previous: "https://example.com/", results: ROWS }, '"previous"'],
  [{ data: ROWS, has_more: true }, '"has_more"'],
  [{ items: ROWS, nextPageToken: "abc" }, '"nextPageToken"'],
  [{ data: ROWS, links: { next: "/2" } }, '"next"'],
  [{ data: ROWS, meta: { total: "3" } }, 'it has 2 rows, and its "total" is 3'],
  [{ meta: META, data: ROWS, rows: 2, rows_before_limit_at_least: 8192 }, '"rows_before_limit_at_least" is 8,192'],
  [{ columns: ["team_id", "timestamp"], data: [[1, 0]], hasMore: true }, '"hasMore"'],
])("an export that says it has more rows is partial: %#", async (document, reason) => {
  expect(await whyPartial(eventsFile(), JSON.stringify(document))).toContain(reason);
});

test.each([
  [{ count: 2, next: null, previous: null, results: ROWS }],
  [{ data: ROWS, has_more: false, next_cursor: "" }],
  [{ meta: META, data: ROWS, totals: { count: 9 }, rows_before_limit_at_least: 2, statistics: { rows_read: 900 } }],
  [{ ...ROWS[0], count: 9, next: "/pricing" }],
])("a whole export is not: %#", async (document) => {
  expect(await whyPartial(eventsFile(), JSON.stringify(document))).toBeUndefined();
});

test("the address of the next page is not repeated, since it may hold a token", async () => {
  const page = JSON.stringify({ next: "/events?token=secret", results: ROWS });
  expect(await whyPartial(eventsFile(), page)).not.toContain("secret");
});

test("rows above the header are not passed over in silence, as a title is", async () => {
  const rows = "team_id,timestamp\n3,0\n";
  expect(await whyPartial(eventsFile(), `site,time\n1,0\n${rows}`)).toContain("2 lines above it");
  expect(await whyPartial(eventsFile(), `Events,\n\n${rows}`)).toBeUndefined();
});

const asJson = (settings: object) =>
  [{}, settings].map((Settings) => JSON.stringify({ event_time: 0, log_comment: "{}", Settings })).join("\n");
const asTsv = (settings: string) =>
  `event_time\tlog_comment\tSettings\n${"0\t{}\t{}\n".repeat(20_000)}0\t{}\t${settings}\n`;

test.each([
  ["JSON", asJson({ log_queries_probability: "0.1" }), "log_queries_probability"],
  ["its last row", asTsv("{'max_threads':'4','log_queries_probability':'1'}"), "log_queries_probability"],
  ["a least duration", asTsv("{'log_queries_min_query_duration_ms':'100'}"), "duration_ms at 100"],
])("a log that shows by %s that it leaves queries out is partial", async (_, log, reason) => {
  expect(await whyPartial(postHogLog, log)).toContain(reason);
});

test("a log with other settings is whole", async () => {
  const log = asJson({ max_threads: "4", log_queries_min_query_duration_ms: "0" });
  expect(await whyPartial(postHogLog, log)).toBeUndefined();
});
