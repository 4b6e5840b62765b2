import { asyncBufferFromFile, parquetMetadataAsync, parquetScan, parquetSchema } from "hyparquet";
import { compressors } from "hyparquet-compressors";
import { type RawRow, requireColumns } from "./columns.ts";
import { BATCH_ROWS, type Source } from "./source.ts";

export async function* parquetRows({ path, columns, maxRows, onIgnored }: Source): AsyncGenerator<RawRow[]> {
  const file = await asyncBufferFromFile(path);
  const metadata = await parquetMetadataAsync(file);
  if (metadata.num_rows > maxRows) throw new Error(`it has ${metadata.num_rows} rows, and the limit is ${maxRows}`);
  const headers = parquetSchema(metadata).children.map(({ element }) => element.name);
  const located = requireColumns(headers, columns, onIgnored);
  const names = located.map(([, index]) => headers[index] ?? "");
  const scan = await parquetScan({ file, metadata, compressors, columns: names });
  for (const range of scan.ranges) {
    const values = await Promise.all(names.map((column) => scan.readColumn({ ...range, column })));
    for (let start = range.rowStart; start < range.rowEnd; start += BATCH_ROWS) {
      const rows: RawRow[] = [];
      for (let row = start; row < Math.min(start + BATCH_ROWS, range.rowEnd); row++) {
        const cells: RawRow["cells"] = {};
        for (const [index, [column]] of located.entries())
          cells[column] = values[index]?.[row - range.rowStart] ?? null;
        rows.push({ place: row + 1, cells });
      }
      yield rows;
    }
  }
}
