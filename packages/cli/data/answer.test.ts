import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { forerunner } from "../../../test/support/cli.ts";
import { scratchDir, scratchFile } from "../../../test/support/scratch.ts";

test("the answer and the report name each file that is incomplete", async () => {
  const time = "2026-12-19 10:00:00";
  const firstPage = (row: object) => JSON.stringify({ next: "/2", results: [row] });
  const events = await scratchFile("events.json", firstPage({ team_id: 1, timestamp: time }));
  const scans = await scratchFile("scans.json", firstPage({ project_id: 1, scanned_at: time, items: 0 }));
  const sampled = { event_time: time, log_comment: "", Settings: { log_queries_probability: "0.1" } };
  const log = await scratchFile("log.jsonl", JSON.stringify(sampled));
  const out = join(scratchDir(), "report.html");

  const files = ["--events", events, "--query-log", log, "--scans", scans];
  const { json } = await forerunner(["report", "--json", "--out", out, "--now", "2026-12-20", ...files]);

  expect(json().incomplete.map(({ file }) => file)).toEqual([events, log, scans]);
  expect(readFileSync(out, "utf8")).toContain(`${log} is incomplete`);
});
