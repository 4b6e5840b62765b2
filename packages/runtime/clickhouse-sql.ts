// Names and values as ClickHouse's SQL spells them. This needs no client.

import * as z from "zod";

export function identifier(name: string): string {
  return `\`${name.replace(/[\\`]/g, "\\$&")}\``;
}

export function literal(text: string): string {
  return `'${text.replace(/[\\']/g, "\\$&")}'`;
}

/**
 * SQL for the fields of the tuple `name`, which stand in this order. ClickHouse's old analyzer cannot take a field of a
 * lambda's argument by its name, so the statements use these in place of bare numbers.
 */
export function tupleFields<const Field extends string>(name: string, fields: Field[]): Record<Field, string> {
  return Object.fromEntries(fields.map((field, index) => [field, `${name}.${index + 1}`])) as Record<Field, string>;
}

/** `table` or `database.table`. */
export const tableName = z
  .string()
  .regex(/^[^.]+(\.[^.]+)?$/, "must be TABLE or DATABASE.TABLE")
  .transform((text) => {
    const parts = text.split(".");
    const database = parts.length === 2 ? parts[0] : undefined;
    return { text, database, name: parts.at(-1) ?? "", sql: parts.map(identifier).join(".") };
  });
export type TableName = z.infer<typeof tableName>;
