// Parquet files cannot be joined with `cat`. A reader sees only the last footer, whose offsets point into the first file,
// so it reads one file's rows, or nonsense.

import { createReadStream } from "node:fs";
import { type AsyncBuffer, parquetMetadataAsync } from "hyparquet";

/** A Parquet file starts and ends with this. */
const MAGIC = "PAR1";
const SEAM = MAGIC + MAGIC;

/** Each offset at which one file may end and another start. */
async function* seamsOf(path: string): AsyncGenerator<number> {
  let carried = Buffer.alloc(0);
  let offset = 0;
  for await (const chunk of createReadStream(path, { highWaterMark: 1024 * 1024 })) {
    const bytes = Buffer.concat([carried, chunk]);
    for (let at = bytes.indexOf(SEAM); at >= 0; at = bytes.indexOf(SEAM, at + 1)) yield offset + at + MAGIC.length;
    // A seam may be cut in two by the end of a chunk.
    carried = bytes.subarray(1 - SEAM.length);
    offset += bytes.length - carried.length;
  }
}

/** A cell may hold the same letters as a seam, but no footer comes before those. */
async function hasFooterBefore(end: number, file: AsyncBuffer): Promise<boolean> {
  try {
    const { schema } = await parquetMetadataAsync({ ...file, byteLength: end });
    return schema.length > 0;
  } catch {
    return false;
  }
}

export async function refuseJoined(path: string, file: AsyncBuffer): Promise<void> {
  for await (const seam of seamsOf(path)) {
    if (await hasFooterBefore(seam, file))
      throw new Error(
        "it is several Parquet files joined end to end, which cannot be read as one. Export all the rows to one file",
      );
  }
}
