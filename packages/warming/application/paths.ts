// Dotted paths into JSON, and conditions on what they lead to.
import * as z from "zod";
import { storableText } from "../../runtime/ids.ts";
import { isObject } from "../../runtime/json.ts";

/** `a.b` is two keys. `a\.b` is one, with a dot in it. */
export function keysOf(path: string): string[] {
  return path.split(/(?<!\\)\./).map((key) => key.replaceAll("\\.", "."));
}

export const path = storableText.refine(
  (text) => keysOf(text).every(Boolean),
  'must be a dotted path, such as "org.id"',
);

const scalar = z.union([storableText, z.number(), z.boolean()]);
const pattern = z.union([
  scalar,
  z.strictObject({ starts_with: storableText.min(1) }),
  z.strictObject({ ends_with: storableText.min(1) }),
]);
export type Pattern = z.infer<typeof pattern>;

/** For each path, the patterns of which its value must fit one. Values are compared as text. */
export const conditions = z.record(
  path,
  z
    .union([pattern, z.array(pattern).min(1)], {
      error: 'must be a value, {"starts_with": …}, {"ends_with": …} or a list of those',
    })
    .transform((patterns) => [patterns].flat()),
);
export type Conditions = z.infer<typeof conditions>;

export function valueAt(document: unknown, dotted: string): unknown {
  return keysOf(dotted).reduce(
    (value, key) => (Object.hasOwn(Object(value), key) ? Object(value)[key] : undefined),
    document,
  );
}

/** A document that holds each value at its path. */
export function documentWith(...entries: [dotted: string, value: unknown][]): object {
  const document: Record<string, unknown> = Object.create(null);
  for (const [dotted, value] of entries) {
    const keys = keysOf(dotted);
    let inner = document;
    for (const key of keys.slice(0, -1)) {
      if (!isObject(inner[key])) inner[key] = Object.create(null);
      inner = inner[key] as Record<string, unknown>;
    }
    inner[keys.at(-1) ?? ""] = value;
  }
  return document;
}

/** Whether a path leads to `outer`, or to something inside it. */
export function isWithin(dotted: string, outer: string): boolean {
  const keys = keysOf(dotted);
  return keysOf(outer).every((key, index) => keys[index] === key);
}

/** A path that leads nowhere has the text "". */
export function meetsAll(document: unknown, wanted: Conditions): boolean {
  return Object.entries(wanted).every(([dotted, patterns]) => {
    const text = String(valueAt(document, dotted) ?? "");
    return patterns.some((one) => {
      if (typeof one !== "object") return text === String(one);
      return "starts_with" in one ? text.startsWith(one.starts_with) : text.endsWith(one.ends_with);
    });
  });
}
