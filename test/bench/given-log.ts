// A query log's export as the judge's requests. It must hold every request, with the time that it takes to compute.
import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { parse } from "csv-parse/sync";
import { z } from "zod";
import { type Ask, inOrder } from "../judge/fleet.ts";

/** A project's requests that start within this many seconds of the first are one page. */
const PAGE_SECONDS = 5;

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

const LogRow = z.object({
  event_time: z
    .string()
    .transform((text) => text.replace(" ", "T").replace(/Z?$/, "Z"))
    .pipe(z.iso.datetime("expected a UTC time, such as 2026-03-02 09:00:00")),
  query_duration_ms: z.string().regex(/^\d+$/, "expected whole milliseconds").transform(Number),
  log_comment: z
    .string()
    .transform(parseJson)
    .pipe(
      z.object({
        team_id: z.union([z.string(), z.number()]),
        query: z.looseObject({}),
        cache_hit: z.literal(false, "a hit does not show how long its query takes").optional(),
      }),
    ),
});

function askOf(record: unknown, place: string): Ask {
  const { data, error } = LogRow.safeParse(record);
  if (error) throw new Error(`${place}: ${error.issues[0].path.join(".")}: ${error.issues[0].message}`);
  const { event_time, query_duration_ms: ms, log_comment } = data;
  // ClickHouse logs a query when it ends.
  const at = (Date.parse(event_time) - ms) / 1000;
  return { at, project: String(log_comment.team_id), query: log_comment.query, ms };
}

/** The file is CSV, and gzipped if its name ends in `.gz`. */
export function readAsks(path: string): Ask[] {
  const bytes = readFileSync(path);
  const records = parse(path.endsWith(".gz") ? gunzipSync(bytes) : bytes, { columns: true, bom: true });
  const asks = inOrder(records.map((record, index) => askOf(record, `${path}, row ${index + 1}`)));
  const pageStarts = new Map<string, number>();
  return asks.map((ask) => {
    const { at, project } = ask;
    if (at - (pageStarts.get(project) ?? -Infinity) > PAGE_SECONDS) pageStarts.set(project, at);
    return { ...ask, page: `${project} ${pageStarts.get(project)}` };
  });
}
