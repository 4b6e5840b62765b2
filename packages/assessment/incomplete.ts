/** A file that holds only a part of what it stands for. Unlike the rows that we leave out, the rest cannot be counted. */
export interface Incomplete {
  file: string;
  /** How we know, and what to do. */
  reason: string;
}

export function describeIncomplete({ file, reason }: Incomplete): string {
  return `${file} is incomplete: ${reason}. Until then, what is counted from it may be too low.`;
}
