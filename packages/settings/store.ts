import { isDeepStrictEqual } from "node:util";
import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import { InputError } from "../runtime/errors.ts";
import { isObject, jsonOrUndefined } from "../runtime/json.ts";
import type { Postgres } from "../runtime/postgres.ts";
import { readStoredSettings } from "../runtime/settings.ts";
import { PAYLOAD, SCAN_SETTINGS } from "../suggestions/settings.ts";
import { WARMING_SETTINGS, withLongNames } from "../warming/settings.ts";
import { checkChanges, fixSettings, type Settings, storedName } from "./settings.ts";

const WARMING_ROWS = withLongNames(WARMING_SETTINGS);

function only(keys: object, values: unknown): Record<string, unknown> {
  return Object.fromEntries(Object.entries(isObject(values) ? values : {}).filter(([key]) => Object.hasOwn(keys, key)));
}

/** What is stored, as it stands, even where it is not an allowed value. */
export async function readStoredValues(db: Postgres): Promise<Record<string, unknown>> {
  const stored = await readStoredSettings(db);
  return { ...only(SCAN_SETTINGS, stored[PAYLOAD]), ...only(WARMING_ROWS, stored) };
}

export async function readSettings(db: Postgres): Promise<Settings> {
  return fixSettings(await readStoredValues(db)).settings;
}

/** Changes whenever any setting does. */
const VERSION = sql`(select md5(coalesce(string_agg(key || value::text, '' order by key), '')) from settings)`;

/** Writes the changes only if `condition` holds, and returns the keys that it wrote. */
function upsert(changes: Record<string, unknown>, condition = sql`true`): Sql {
  const rows = { [PAYLOAD]: only(SCAN_SETTINGS, changes), ...only(WARMING_ROWS, changes) };
  return sql`
    insert into settings (key, value) select key, value from jsonb_each(${JSON.stringify(rows)}::jsonb) where ${condition}
    on conflict (key) do update set value = case
      when settings.key = ${PAYLOAD} and jsonb_typeof(settings.value) = 'object' then settings.value || excluded.value
      else excluded.value end
    returning key`;
}

async function store(db: Postgres, changes: Record<string, unknown>): Promise<Settings> {
  await db.run(upsert(changes));
  return readSettings(db);
}

export async function changeSettings(db: Postgres, changes: Record<string, unknown>): Promise<Settings> {
  return store(db, checkChanges(await readSettings(db), changes));
}

/** For changes that depend on the stored values. If someone else changes those meanwhile, it starts again. */
export async function editSettings(
  db: Postgres,
  changesFor: (stored: Record<string, unknown>) => Record<string, unknown>,
): Promise<{ before: Settings; after: Settings }> {
  for (;;) {
    const [seen] = await db.rows(z.object({ version: z.string() }), sql`select ${VERSION} as version`);
    const stored = await readStoredValues(db);
    const before = fixSettings(stored).settings;
    const statement = upsert(checkChanges(before, changesFor(stored)), sql`${VERSION} = ${seen?.version}`);
    // Under warming's lock, since a large import of projects can hold the scans' lock for a while.
    const written = await db.with({ lock: "warming" }).inTurn(z.unknown(), statement);
    if (written.length) return { before, after: await readSettings(db) };
  }
}

/** A file has no order that would say which of a setting's two names wins, so they must agree. */
function withStoredNames(values: Record<string, unknown>): Record<string, unknown> {
  const entries = Object.entries(values).map(([name, value]) => {
    const key = storedName(name);
    if (Object.hasOwn(values, key) && !isDeepStrictEqual(values[key], value)) {
      throw new InputError(
        `${name} and ${key} are the same setting, but the file gives ${JSON.stringify(value)} for one and ` +
          `${JSON.stringify(values[key])} for the other. Nothing was imported. Remove one and import again.`,
      );
    }
    return [key, value];
  });
  return Object.fromEntries(entries);
}

/**
 * PostHog keeps the scan settings as one JSON object, the payload of a feature flag. This takes such an object, bare or
 * under the flag's name, with or without warming settings beside it. It replaces all the stored scan settings, so that
 * it means here what it meant there. Warming settings that are absent stay as they are.
 */
export async function importSettings(db: Postgres, input: unknown): Promise<{ settings: Settings; notes: string[] }> {
  const unquoted = (value: unknown): unknown => (typeof value === "string" ? jsonOrUndefined(value) : value);
  const document = unquoted(input);
  const { [PAYLOAD]: named, ...rest } = isObject(document) ? document : { [PAYLOAD]: null };
  const payload = named === undefined ? {} : unquoted(named);
  const values = withStoredNames({ ...rest, ...(isObject(payload) && payload) });
  const { settings, notes, unsafe } = fixSettings(values);
  if (unsafe.length)
    throw new InputError(
      `${unsafe.join("; ")}. Using the default instead would allow more than the file does, so nothing was imported. Fix it and import again.`,
    );
  const changes = only(only(WARMING_ROWS, values), withLongNames(settings));

  if (!isObject(payload)) {
    notes.push(
      "The scan settings in this file are not a JSON object. PostHog reads that as off, so scans are now off; their other settings are kept.",
    );
    changes.enabled = false;
  } else if (named !== undefined || Object.keys(only(SCAN_SETTINGS, values)).length) {
    Object.assign(changes, only(SCAN_SETTINGS, settings));
  }
  return { settings: await store(db, changes), notes };
}
