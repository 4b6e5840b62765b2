// Parquet's values, exactly. Left to itself, the reader rounds decimals and the integers in JSON, and gives
// fixed-length text as bytes.

import type { ParquetParsers, SchemaElement, SchemaTree } from "hyparquet";
import { jsonOrUndefined, parseExactly } from "../runtime/json.ts";

type Convert = (value: unknown) => unknown;

const textOf = (bytes: Uint8Array): string => Buffer.from(bytes).toString();

export const PARSERS: Partial<ParquetParsers> = {
  jsonFromBytes: (bytes) => bytes && (jsonOrUndefined(textOf(bytes), parseExactly) ?? null),
  geographyFromBytes: (bytes) => bytes,
};

function isDecimal({ converted_type, logical_type }: SchemaElement): boolean {
  return converted_type === "DECIMAL" || logical_type?.type === "DECIMAL";
}

/**
 * Without its annotation, a decimal comes as the integer or the bytes that are stored. Bytes of no fixed length would be
 * taken for text, so they are marked as geography, which our `PARSERS` leave as it is.
 */
export function withoutDecimals(element: SchemaElement): SchemaElement {
  if (!isDecimal(element)) return element;
  const logical_type = element.type?.endsWith("BYTE_ARRAY") ? ({ type: "GEOGRAPHY" } as const) : undefined;
  return { ...element, converted_type: undefined, logical_type };
}

/** `stored` is the number without its decimal point: an integer, or the bytes of one. */
function decimalOf(stored: unknown, scale: number): unknown {
  const hex = stored instanceof Uint8Array ? Buffer.from(stored).toString("hex") : undefined;
  const units = hex === undefined ? BigInt(stored as number) : BigInt.asIntN(hex.length * 4, BigInt(`0x${hex}`));
  const one = 10n ** BigInt(scale);
  if (units % one === 0n) return units / one;
  const size = units < 0n ? -units : units;
  const fraction = String(size % one).padStart(scale, "0");
  return JSON.rawJSON(`${units < 0n ? "-" : ""}${size / one}.${fraction.replace(/0+$/, "")}`);
}

/** Stands for a value that cannot be known. A struct may hold one that we never use, so it throws only when it is read. */
function unreadable(reason: string): unknown {
  return {
    toJSON() {
      throw new Error(reason);
    },
  };
}

const LOST_DIGITS = unreadable("is a 32-bit float, and too large to have kept all its digits. Export it as an integer");
const NOT_TEXT = unreadable("holds bytes that are not text, as a 128-bit integer does. Export the column as a string");

function float32(value: unknown): unknown {
  return Math.abs(Number(value)) >= 2 ** 24 ? LOST_DIGITS : value;
}

/** Text that is shorter than its fixed length is padded with NULs. */
function fixedText(bytes: unknown): unknown {
  const text = textOf(bytes as Uint8Array).replace(/\0+$/, "");
  return /[\ufffd\p{Cc}]/u.test(text.replace(/\s/g, "")) ? NOT_TEXT : text;
}

function ofLeaf(element: SchemaElement): Convert {
  const { type, logical_type, converted_type } = element;
  if (isDecimal(element)) {
    const scale = logical_type?.type === "DECIMAL" ? logical_type.scale : (element.scale ?? 0);
    return (stored) => decimalOf(stored, scale);
  }
  if (type === "FLOAT") return float32;
  if (type === "FIXED_LEN_BYTE_ARRAY" && !logical_type && !converted_type) return fixedText;
  return (value) => value;
}

function ofGroup({ element, children }: SchemaTree): Convert {
  const kind = element.logical_type?.type ?? element.converted_type;
  // A list or a map has one repeated group, whose last child is the item or the value.
  const inner = children[0]?.children.at(-1);
  if (kind === "VARIANT" || (kind && !inner)) return (value) => value;
  if (kind === "LIST" && inner) {
    const item = exactValues(inner);
    return (list) => (list as unknown[]).map(item);
  }
  const ofMap = kind === "MAP" && inner ? exactValues(inner) : undefined;
  const ofField = new Map(children.map((child) => [child.element.name, exactValues(child)]));
  return (object) =>
    Object.fromEntries(
      Object.entries(Object(object)).map(([key, value]) => [key, (ofMap ?? ofField.get(key))?.(value) ?? null]),
    );
}

/** Gives a function from what the reader gives for this column to its exact value. */
export function exactValues(column: SchemaTree): Convert {
  const convert = column.children.length ? ofGroup(column) : ofLeaf(column.element);
  return (value) => (value === null || value === undefined ? null : convert(value));
}
