// A change that we advise.

/** The most pressing first: something is not working, something would be saved, or something is not known yet. */
const KINDS = ["fix", "gain", "learn"] as const;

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

/** Of several that are as pressing, the first. */
export function mostPressing(first: Advice, ...others: (Advice | undefined)[]): Advice {
  const rank = ({ kind }: Advice): number => (kind ? KINDS.indexOf(kind) : KINDS.length);
  return others.reduce<Advice>((best, other) => (other && rank(other) < rank(best) ? other : best), first);
}

/** As `settings set` and `--set` take them. */
export function assignmentsOf(changes: NonNullable<Advice["set"]>): string[] {
  return Object.entries(changes).map(([key, value]) => `${key}=${value}`);
}
