import { InputError } from "../runtime/errors.ts";
import { jsonOrUndefined } from "../runtime/json.ts";
import type { Postgres } from "../runtime/postgres.ts";
import { type Settings, withChanges } from "../settings/settings.ts";
import { readSettings } from "../settings/store.ts";

/** KEY=VALUE arguments as settings. A value is JSON; a list of ids may also be written `7,12,acme`. */
export function parseAssignments(assignments: string[] = []): Record<string, unknown> {
  return Object.fromEntries(
    assignments.map((assignment) => {
      const [, key = "", text = ""] = /^([^=]+)=(.*)$/s.exec(assignment) ?? [];
      if (!key) throw new InputError(`"${assignment}" is not KEY=VALUE.`);
      const isList = /list$/i.test(key) && !/^\s*[[{"]/.test(text);
      if (isList) return [key, text.split(",").flatMap((id) => id.trim() || [])];
      const value = jsonOrUndefined(text);
      return [key, value === undefined ? text : value];
    }),
  );
}

/** The stored settings as they would be after these assignments. Nothing is written. */
export async function settingsAsIf(db: Postgres, assignments?: string[]): Promise<Settings> {
  return withChanges(await readSettings(db), parseAssignments(assignments));
}

/** For an option that may be given several times. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}
