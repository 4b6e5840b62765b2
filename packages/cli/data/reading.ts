// What the four kinds of file share: helpers for their columns, and progress and notes while one is read.

import type { Incomplete } from "../../assessment/incomplete.ts";
import { asId, isBlank } from "../../files/cells.ts";
import type { OpenedFile } from "../../files/read.ts";
import { counted } from "../../presentation/words.ts";
import { UNDECODED } from "../../runtime/text-files.ts";
import type { Output } from "../output.ts";

export const MB = 1_000_000;

/** For columns that have only one name. */
export function ownNames(...columns: string[]): Record<string, string[]> {
  return Object.fromEntries(columns.map((column) => [column, [column]]));
}

/** Null for a row that belongs to no project. */
export function asIdOrNull(value: unknown): string | null {
  return isBlank(value) ? null : asId(value);
}

const LATEST = Date.UTC(2105, 0);

/** Clamps a time from a wrong clock to what ClickHouse's DateTime holds. It is still too old or too new to be counted. */
export function withinDateTime(time: number): number {
  return Math.min(Math.max(time, 0), LATEST);
}

/** Takes the progress and the notes while a file is read. Once `signal` has aborted, the read throws that signal's reason. */
export interface Reporter extends Pick<Output, "note" | "progress"> {
  signal?: AbortSignal;
}

/** A file's batches, with progress. */
export async function* batchesOf<Item>({ progress, signal }: Reporter, file: OpenedFile<Item>): AsyncGenerator<Item[]> {
  let rows = 0;
  for await (const batch of file.batches()) {
    signal?.throwIfAborted();
    rows += batch.length;
    if (rows >= 5000) progress(`Reading ${file.path}: ${counted(rows, "row")}`);
    yield batch;
  }
}

/** Call this once the files have been read, since any row may show that one is incomplete. */
export function incompleteAmong(...files: (OpenedFile<unknown> | undefined)[]): Incomplete[] {
  return files.flatMap((file) => (file?.partial ? { file: file.path, reason: file.partial } : []));
}

interface Remarks {
  /** Name the columns that were not read: for a file in which a misspelt one would otherwise pass unseen. */
  onIgnored?: boolean;
  /** For each column, the option that chooses its header. */
  options?: Record<string, string>;
}

/** Says what a user may not expect of a file that has just been read. */
export function remarkOn(
  { note }: Reporter,
  file: OpenedFile<unknown>,
  { onIgnored, options = {} }: Remarks = {},
): void {
  const { path, doubled, ignored, undecodedRows } = file;
  for (const { column, headers } of doubled) {
    const [read, other] = headers;
    const fix = options[column] ? `add ${options[column]} ${other}` : `remove ${read} from the file`;
    note(`${path} has both ${read} and ${other}, and ${read} was read. To read ${other} instead, ${fix}.`);
  }
  if (onIgnored && ignored.length) note(`${path}: ignored the unknown columns ${ignored.join(", ")}`);
  if (undecodedRows) {
    note(
      `${path} has ${counted(undecodedRows, "row")} with characters that are not UTF-8, which were read as ${UNDECODED}. ` +
        'To keep them, save the file as UTF-8 (in Excel, "CSV UTF-8").',
    );
  }
}
