import { InputError } from "../runtime/errors.ts";
import { jsonOrUndefined } from "../runtime/json.ts";
import type { Postgres } from "../runtime/postgres.ts";
import { idList } from "../runtime/settings.ts";
import { fixSettings, isListSetting, type Settings, shortName, storedName, withChanges } from "../settings/settings.ts";
import { readStoredValues } from "../settings/store.ts";

/** A value is JSON, or else text. A list of ids may also be written `7,12,acme`. */
function parseValue(key: string, text: string): unknown {
  if (isListSetting(key) && !/^\s*[[{"]/.test(text)) return text.split(",").flatMap((id) => id.trim() || []);
  const value = jsonOrUndefined(text);
  return value === undefined ? text : value;
}

/** Refuses a list that cannot be read whole, since what would be left out of it may be a project that must stay blocked. */
function editedList(key: string, list: unknown, sign: string, given: unknown): unknown[] {
  const name = shortName(key);
  if (!isListSetting(key)) throw new InputError(`${name} is not a list of ids, so it takes = and not ${sign}=.`);
  const current = idList.strict.safeParse(list ?? []).data;
  if (!current) {
    throw new InputError(
      `${name} is stored as ${JSON.stringify(list)}, which is not ${idList.range}. Give the whole list with ${name}=ID,ID.`,
    );
  }
  const ids = [given].flat();
  if (!ids.length) throw new InputError(`${name}${sign}= needs an id.`);
  const others = current.filter((id) => !ids.map(String).includes(id));
  return sign === "+" ? [...others, ...ids] : others;
}

/**
 * KEY=VALUE arguments as changes to the `stored` values, by stored names. KEY+=ID adds to a list of ids, and KEY-=ID
 * removes from one. They apply in order.
 */
export function parseAssignments(
  assignments: string[] = [],
  stored: Record<string, unknown> = {},
): Record<string, unknown> {
  const changes = new Map<string, unknown>();
  for (const assignment of assignments) {
    const [, name = "", sign, text = ""] = /^([^=]+?)([+-])?=(.*)$/s.exec(assignment) ?? [];
    if (!name) throw new InputError(`"${assignment}" is not KEY=VALUE.`);
    const key = storedName(name);
    const value = parseValue(key, text);
    changes.set(key, sign ? editedList(key, changes.get(key) ?? stored[key], sign, value) : value);
  }
  return Object.fromEntries(changes);
}

/** The stored settings as they would be after these assignments. Nothing is written. */
export async function settingsAsIf(db: Postgres, assignments?: string[]): Promise<Settings> {
  const stored = await readStoredValues(db);
  return withChanges(fixSettings(stored).settings, parseAssignments(assignments, stored));
}

/** For an option that may be given several times. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}
