/** Settings, by their stored names, and their new values. */
export type Changes = Record<string, number | boolean>;

/** Something that is broken (`fix`), or a gain that costs nothing. Every other change is the user's to weigh. */
export interface Advice {
  kind: "fix" | "gain";
  text: string;
  set?: Changes;
}

/** As `settings set` and `--set` take them. */
export function assignmentsOf(changes: Changes): string[] {
  return Object.entries(changes).map(([key, value]) => `${key}=${value}`);
}
