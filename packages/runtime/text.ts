import * as z from "zod";

/** Text that Postgres can hold. */
export const storableText = z
  .string()
  .refine((text) => text.isWellFormed() && !text.includes("\0"), "must be valid Unicode with no NUL character");

/** Integers are accepted, and are the same id as their digits. */
export const projectId = z.preprocess(
  (id) => (Number.isSafeInteger(id) ? String(id) : id),
  storableText.min(1, "must not be empty").max(128, "must be at most 128 characters"),
);

/** The value of a JSON text, or undefined if it is not JSON. */
export function jsonOrUndefined(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

declare global {
  interface JSON {
    rawJSON(text: string): unknown;
  }
}

/** Parses JSON so that `JSON.stringify` gives back the same digits, even for integers past 2^53. */
export function parseExactly(json: string): unknown {
  return JSON.parse(json, (_key, value: unknown, context?: { source?: string }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context?.source ? JSON.rawJSON(context.source) : value,
  );
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** "1 event", "1,204 events". */
export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

/** ClickHouse sends 64-bit integers quoted or bare, depending on its version. */
export const wholeNumber = z.union([z.int(), z.string().regex(/^\d+$/).transform(Number)]);
