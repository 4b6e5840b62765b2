import { asyncBufferFromFile, parquetMetadataAsync, parquetScan, parquetSchema } from "hyparquet";
import { compressors } from "hyparquet-compressors";
import { cellsOf, type RawRow, requireColumns } from "./columns.ts";
import { decoded, type Source } from "./source.ts";

export async function* parquetRows(source: Source): AsyncGenerator<RawRow> {
  const file = await asyncBufferFromFile(source.path);
  const metadata = await parquetMetadataAsync(file);
  if (metadata.num_rows > source.maxRows)
    throw new Error(`it has ${metadata.num_rows} rows, and the limit is ${source.maxRows}`);
  const headers = parquetSchema(metadata).children.map(({ element }) => element.name);
  const located = requireColumns(headers, source);
  const columns = [...new Set(located.map(([, index]) => headers[index] ?? ""))];
  const parsers = { stringFromBytes: (bytes: Uint8Array) => bytes && decoded(Buffer.from(bytes).toString("latin1")) };
  const scan = await parquetScan({ file, metadata, compressors, columns, parsers });
  for (const range of scan.ranges) {
    const values = await Promise.all(
      headers.map((column) => (columns.includes(column) ? scan.readColumn({ ...range, column }) : [])),
    );
    for (let row = range.rowStart; row < range.rowEnd; row++)
      yield [row + 1, cellsOf(located, (index) => values[index]?.[row - range.rowStart])];
  }
}
