import { asyncBufferFromFile, parquetMetadataAsync, parquetScan, parquetSchema } from "hyparquet";
import { compressors } from "hyparquet-compressors";
import { counted } from "../presentation/words.ts";
import { END_LENGTH, refuseFailedExport } from "./failed-export.ts";
import { refuseJoined } from "./parquet-joins.ts";
import { exactValues, PARSERS, withoutDecimals } from "./parquet-values.ts";
import type { Limits, RawRow, Table } from "./table.ts";

const BATCH_ROWS = 2000;

export async function openParquet(path: string, { maxRows }: Limits): Promise<Table> {
  const file = await asyncBufferFromFile(path);
  refuseFailedExport(Buffer.from(await file.slice(Math.max(file.byteLength - END_LENGTH, 0))).toString("latin1"));
  const metadata = await parquetMetadataAsync(file);
  if (metadata.num_rows > maxRows)
    throw new Error(`it has ${counted(Number(metadata.num_rows), "row")}, and the limit is ${counted(maxRows, "row")}`);
  await refuseJoined(path, file);
  const { children } = parquetSchema(metadata);

  return {
    headers: children.map(({ element }) => element.name),
    async *batches(wanted) {
      const columns = wanted.flatMap((index) => children[index] ?? []);
      const scan = await parquetScan({
        file,
        metadata: { ...metadata, schema: metadata.schema.map(withoutDecimals) },
        columns: [...new Set(columns.map(({ element }) => element.name))],
        compressors,
        parsers: PARSERS,
      });
      for (const { rowStart, rowEnd } of scan.ranges) {
        const group = await Promise.all(
          columns.map(async (column) => ({
            values: await scan.readColumn({ rowStart, rowEnd, column: column.element.name }),
            exact: exactValues(column),
          })),
        );
        const rows: RawRow[] = [];
        for (let row = rowStart; row < rowEnd; row++) {
          rows.push({ place: row + 1, cells: group.map(({ values, exact }) => exact(values[row - rowStart])) });
          if (rows.length === BATCH_ROWS) yield rows.splice(0);
        }
        yield rows;
      }
    },
  };
}
