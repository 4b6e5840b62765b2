// The object around the rows of a JSON export may say that they are only some of all that there are.

import { counted } from "../presentation/words.ts";
import { isObject } from "../runtime/json.ts";

/** These match a key in lower case and without punctuation, so that `has_more` and `hasMore` are one. */
const OTHER_PAGE = /^(next|prev|previous)(page)?(url|uri|link|token|cursor|offset)?$|^odatanextlink$/;
const HAS_MORE = /^(has(more|next)(pages?|results|rows)?|more|(is|rows)?truncated)$/;
const TOTAL = /^(count|total(count|rows|results|items|records|size|elements)?|rowsbeforelimitatleast)$/;

/** Its fields, and those of the objects directly in it, such as `links` or `pagination`. */
function fieldsOf(envelope: Record<string, unknown>): [key: string, value: unknown][] {
  // ClickHouse's `totals` is a row, and may have a column called `count`.
  const { totals, ...rest } = envelope;
  return [rest, ...Object.values(rest).filter(isObject)].flatMap((object) => Object.entries(object));
}

/** Why the export is not the whole, if its envelope says so. It holds `rows` rows. */
export function whyPartial(envelope: Record<string, unknown>, rows: number): string | undefined {
  for (const [key, value] of fieldsOf(envelope)) {
    const name = key.toLowerCase().replace(/[^a-z]/g, "");
    if (TOTAL.test(name) && Number(value) > rows)
      return `it has ${counted(rows, "row")}, and its "${key}" is ${Number(value).toLocaleString("en-US")}. Export all the rows`;
    // The value is not shown, since the address of a page may hold a token.
    if (value && (OTHER_PAGE.test(name) || HAS_MORE.test(name)))
      return `its "${key}" says that there are more than its ${counted(rows, "row")}. Export all the rows`;
  }
  return undefined;
}
