// One cell's value, from text or from a typed format. A function throws the reason that it cannot read one.

/** Empty, or a database's way of writing that. */
export function isBlank(value: unknown): boolean {
  return /^\s*(NULL|null)?\s*$/.test(asText(value));
}

export function asText(value: unknown): string {
  const text = value && typeof value === "object" ? JSON.stringify(value) : String(value ?? "");
  if (!text.isWellFormed()) throw new Error("is not UTF-8 text. Save the file as UTF-8");
  return text === "ᴺᵁᴸᴸ" ? "" : text;
}

export function asId(value: unknown): string {
  const id = asText(value).trim();
  if (!id) throw new Error("is empty");
  if (/^(\d+\.0+|\d[.,]\d+E\+\d+|\d{1,3}(,\d{3})+)$/i.test(id)) {
    throw new Error(`"${id}" looks like an id that a spreadsheet has formatted as a number. Export the column as text`);
  }
  if (typeof value !== "string" && !/^-?\d+$/.test(id)) throw new Error(`${id} is neither text nor an integer`);
  return id;
}

export function asBoolean(value: unknown): boolean {
  const text = asText(value).trim();
  if (/^(true|t|yes|y|1(\.0+)?)$/i.test(text)) return true;
  if (/^(false|f|no|n|0(\.0+)?)$/i.test(text)) return false;
  throw new Error(`"${text}" is not true or false (t, f, yes, no, 1 and 0 also do)`);
}

export function asCount(value: unknown): number {
  const text = asText(value).trim();
  if (/^\d{1,9}([.,]0{1,2})?$/.test(text)) return Number.parseInt(text, 10);
  throw new Error(`"${text}" is not a whole number of 0 or more, written with no separators`);
}
