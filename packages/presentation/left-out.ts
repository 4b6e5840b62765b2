import { counted } from "./words.ts";

/** Rows of a user's file that no figure counts. */
export interface LeftOut {
  file: string;
  rows: number;
  /** It follows "3 rows", as in "with no project id". */
  reason: string;
}

/** Takes the number of rows for each reason. */
export function leftOutOf(file: string, counts: Record<string, number>): LeftOut[] {
  return Object.entries(counts).flatMap(([reason, rows]) => (rows ? { file, rows, reason } : []));
}

export function describeLeftOut({ file, rows, reason }: LeftOut): string {
  return `Left out of ${file}: ${counted(rows, "row")} ${reason}.`;
}
