// What the evidence on scans, or on warming, comes to.

export interface Figure {
  label: string;
  value: string;
  /** What the value counts, or is a share of. */
  detail: string;
  /** What makes the value less sure than it looks. These are shown beside it. */
  caveats?: string[];
}

/** The most pressing first: something is not working, something would be saved, or something is not known yet. */
const KINDS = ["mend", "gain", "learn"] as const;

/** A change that is worth making, or why there is none. */
export interface Advice {
  text: string;
  /** Absent if nothing is to be done. */
  kind?: (typeof KINDS)[number];
  /** The settings to change. */
  set?: Record<string, number | boolean>;
  /** The arguments to add to the command that gave this advice. */
  rerunWith?: string[];
}

export interface Verdict {
  /** For the report's first screen. */
  leading: Figure[];
  /** What the other figures stand on. */
  basis: string;
  figures: Figure[];
  advice: Advice;
  /** A second change that is also worth making. */
  also?: Advice;
}

/** Of several that are as pressing, the first. */
export function mostPressing(first: Advice, ...others: (Advice | undefined)[]): Advice {
  const rank = ({ kind }: Advice): number => (kind ? KINDS.indexOf(kind) : KINDS.length);
  return others.reduce<Advice>((best, other) => (other && rank(other) < rank(best) ? other : best), first);
}

/** As `settings set` and `--set` take them. */
export function assignmentsOf(changes: NonNullable<Advice["set"]>): string[] {
  return Object.entries(changes).map(([key, value]) => `${key}=${value}`);
}
