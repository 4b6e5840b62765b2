import { InputError } from "../runtime/errors.ts";
import { jsonOrUndefined } from "../runtime/json.ts";
import type { Postgres } from "../runtime/postgres.ts";
import { mendSettings, type Settings, withChanges } from "../settings/settings.ts";
import { readSettings } from "../settings/store.ts";
import { withUserNames } from "../warming/settings.ts";

/** A value is JSON, or else text. A list of ids may also be written `7,12,acme`. */
function parseValue(key: string, text: string): unknown {
  const isList = /list$/i.test(key) && !/^\s*[[{"]/.test(text);
  if (isList) return text.split(",").flatMap((id) => id.trim() || []);
  const value = jsonOrUndefined(text);
  return value === undefined ? text : value;
}

function editedList(key: string, list: unknown, sign: string, given: unknown): unknown[] {
  if (!Array.isArray(list)) throw new InputError(`${key} is not a list of ids, so it takes = and not ${sign}=.`);
  const ids = [given].flat();
  if (!ids.length) throw new InputError(`${key}${sign}= needs an id.`);
  const others = list.filter((id) => !ids.map(String).includes(String(id)));
  return sign === "+" ? [...others, ...ids] : others;
}

/** KEY=VALUE arguments as changes to `current`. KEY+=ID adds to a list of ids, and KEY-=ID removes from one. */
export function parseAssignments(
  assignments: string[] = [],
  current = mendSettings({}).settings,
): Record<string, unknown> {
  const inForce = withUserNames<unknown>(current);
  const changes = new Map<string, unknown>();
  for (const assignment of assignments) {
    const [, key = "", sign, text = ""] = /^([^=]+?)([+-])?=(.*)$/s.exec(assignment) ?? [];
    if (!key) throw new InputError(`"${assignment}" is not KEY=VALUE.`);
    const value = parseValue(key, text);
    changes.set(key, sign ? editedList(key, changes.get(key) ?? inForce[key], sign, value) : value);
  }
  return Object.fromEntries(changes);
}

/** The stored settings as they would be after these assignments. Nothing is written. */
export async function settingsAsIf(db: Postgres, assignments?: string[]): Promise<Settings> {
  const current = await readSettings(db);
  return withChanges(current, parseAssignments(assignments, current));
}

/** For an option that may be given several times. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}
