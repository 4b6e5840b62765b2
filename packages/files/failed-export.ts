// When a query fails after its first rows have been sent, ClickHouse writes the error after them, whatever the format.

/** How much of a file's end is searched. ClickHouse cuts its message at 16 KB. */
export const END_LENGTH = 20_000;

/** A query log has such errors in its own column `exception`, where a separator or a quote comes before them. */
const AS_TEXT = String.raw`(?<![\t,;|" ])`;
const AS_JSON = String.raw`(?:^|\n)(?:\{\s*"exception":\s*|\[)"`;
const MESSAGE = String.raw`Code: (?<code>\d+)\. DB::\w*Exception: [^\t]*?\((?<name>[A-Z_]+)\)(?: \(version [^\n"]*\))?`;
/** The end of a JSON row, or of the frame that later versions put around the message. */
const CLOSING = String.raw`(?:"\s*[}\]])?\s*(?:\d+ \w+\s+__exception__\s*)?`;
const ERROR_AT_END = new RegExp(`(?:${AS_TEXT}|${AS_JSON})${MESSAGE}${CLOSING}$`);

/** Takes the end of a file. The message itself is not repeated, since it may quote the query or its data. */
export function refuseFailedExport(end: string): void {
  const { code, name } = ERROR_AT_END.exec(end.slice(-END_LENGTH))?.groups ?? {};
  if (code)
    throw new Error(
      `the export ends with ClickHouse's error ${code} (${name}), so rows are missing. Fix its cause, and export again`,
    );
}
