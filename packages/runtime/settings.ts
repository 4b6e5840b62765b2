// The kinds of setting. Scans and warming each list their own.

import sql from "sql-template-tag";
import * as z from "zod";
import { projectId } from "./ids.ts";
import { isObject } from "./json.ts";
import type { Postgres } from "./postgres.ts";

export interface Setting<Value> {
  fallback: Value;
  /** The allowed values, in words. */
  range: string;
  strict: z.ZodType<Value>;
  /** The nearest allowed value, or undefined for a wrong type. */
  fix(value: unknown): Value | undefined;
  /** Whether `fixed` would let more be done than `given` meant to. */
  widens?(given: unknown, fixed: Value): boolean;
}

export const flag: Setting<boolean> = {
  fallback: false,
  range: "true or false",
  strict: z.boolean(),
  fix: () => undefined,
};

export const idList: Setting<string[]> = {
  fallback: [],
  range: "a list of project ids",
  strict: z.array(projectId),
  fix: (value) => (Array.isArray(value) ? value.flatMap((id) => projectId.safeParse(id).data ?? []) : undefined),
};

export const blocklist: Setting<string[]> = {
  ...idList,
  widens: (given, fixed) => [given].flat().filter((id) => id !== null && id !== "").length > fixed.length,
};

/**
 * A number that lets more be done as it goes in that direction. One that is stored as text, such as "0", falls back to the
 * default, and that is unsafe if the default allows more than the text does.
 */
export function limit<Some extends Setting<number>>(direction: "up" | "down", setting: Some): Some {
  return {
    ...setting,
    widens(given: unknown, fixed: number) {
      const meant = typeof given === "string" ? Number.parseFloat(given) : given;
      if (typeof meant !== "number" || setting.fix(given) !== undefined) return false;
      return direction === "up" ? fixed > meant : fixed < meant;
    },
  };
}

/** A limit for which 0 means no limit. Replacing a bad value with 0 is unsafe: it lifts the limit that the value meant to set. */
export function ceiling<Some extends Setting<number>>(setting: Some): Some {
  return { ...setting, widens: (given: unknown, fixed: number) => given !== null && !fixed };
}

/** Makes a setting unset by default, so its own default no longer applies. Null unsets it again. */
export function optional<Value>({ range, strict, fix }: Setting<Value>): Setting<Value | null> {
  return { fallback: null, range: `${range}, or null`, strict: strict.nullable(), fix };
}

export function bounded(
  fallback: number,
  min: number,
  max: number,
  kind: "whole number" | "number" = "whole number",
): Setting<number> & { max: number } {
  const isKind = kind === "number" ? Number.isFinite : Number.isInteger;
  return {
    fallback,
    max,
    range: `a ${kind} from ${min} to ${max}`,
    strict: z.number().min(min).max(max).refine(isKind),
    fix: (value) => (isKind(value) ? Math.min(Math.max(Number(value), min), max) : undefined),
  };
}

type Definitions = Record<string, Setting<unknown>>;
export type ValuesOf<Some extends Definitions> = { [Key in keyof Some]: Some[Key]["fallback"] };

/** Settings whose bad values have been replaced. `notes` has a line for each replacement. */
export interface Fixed<Values> {
  settings: Values;
  notes: string[];
  /** The bad values whose replacement would allow more than they meant to. With any, scans or warming must stay off. */
  unsafe: string[];
}

/**
 * Never throws: a bad value is replaced by the nearest allowed one, or else by the default. `nameOf` gives a setting's name
 * in the input.
 */
export function fixValues<Some extends Definitions>(
  definitions: Some,
  input: unknown,
  nameOf = (key: keyof Some & string): string => key,
): Fixed<ValuesOf<Some>> {
  const values = isObject(input) ? input : {};
  const notes: string[] = [];
  const unsafe: string[] = [];
  const entries = Object.entries(definitions).map(([key, setting]) => {
    const given = values[nameOf(key)];
    if (given === undefined) return [key, setting.fallback];
    const parsed = setting.strict.safeParse(given);
    if (parsed.success) return [key, parsed.data];
    const fixed = setting.fix(given) ?? setting.fallback;
    const problem = `${key}: ${JSON.stringify(given)} is not ${setting.range}`;
    notes.push(`${problem}; using ${JSON.stringify(fixed)}`);
    if (setting.widens?.(given, fixed)) unsafe.push(problem);
    return [key, fixed];
  });
  return { settings: Object.fromEntries(entries), notes, unsafe };
}

export async function readStoredSettings(db: Postgres): Promise<Record<string, unknown>> {
  const rows = await db.rows(z.object({ key: z.string(), value: z.unknown() }), sql`select key, value from settings`);
  return Object.fromEntries(rows.map(({ key, value }) => [key, value]));
}
