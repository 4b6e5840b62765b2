import * as z from "zod";

/** The value of a JSON text, or undefined if it is not JSON. */
export function jsonOrUndefined(text: string, parse: (text: string) => unknown = JSON.parse): unknown {
  try {
    return parse(text);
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
  if (!/\d{16}|\d[eE]/.test(json)) return JSON.parse(json);
  return JSON.parse(json, (_key, value: unknown, context?: { source?: string }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context?.source ? JSON.rawJSON(context.source) : value,
  );
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** ClickHouse sends 64-bit integers quoted or bare, depending on its version. */
export const wholeNumber = z.union([z.int(), z.string().regex(/^\d+$/).transform(Number)]);
