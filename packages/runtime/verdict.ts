// What the evidence on scans, or on warming, comes to.

export interface Figure {
  label: string;
  value: string;
  /** What the value counts, or is a share of. */
  detail: string;
}

/** The one change most worth making, or why there is none. */
export interface Advice {
  text: string;
  /** The settings to change. */
  set?: Record<string, number | boolean>;
  /** Where data is missing: the option with which to ask again. */
  option?: string;
}

export interface Verdict {
  /** What the figures stand on. */
  basis: string;
  figures: Figure[];
  advice: Advice;
}

export function setCommand(changes: NonNullable<Advice["set"]>): string {
  return ["forerunner settings set", ...Object.entries(changes).map((change) => change.join("="))].join(" ");
}
