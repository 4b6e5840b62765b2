// A spreadsheet quotes the cells of a tab-separated file. A database escapes them, or writes them raw.

import { jsonOrUndefined } from "../runtime/json.ts";
import { linesOf, type Source } from "./source.ts";

const ESCAPES: Record<string, string> = { t: "\t", n: "\n", r: "\r", b: "\b", f: "\f", v: "\v", 0: "\0" };

export function unescaped(cell: string): string {
  return cell.replace(/\\(.)/gs, (_, code) => ESCAPES[code] ?? code);
}

/** It has a backslash that escapes nothing, or is JSON that unescaping would break. */
function isRaw(cell: string): boolean {
  if (cell === "\\N" || !cell.includes("\\")) return false;
  const isJson = (text: string): boolean => text.startsWith("{") && Boolean(jsonOrUndefined(text));
  return cell.replace(/\\[\\'tnrbfv0]/g, "").includes("\\") || (isJson(cell) && !isJson(unescaped(cell)));
}

/** Quoted if the header is, or if the first cell with a telling quote is one that a spreadsheet would write. */
export async function findDialect(source: Source, by: string, from: number): Promise<"quoted" | "escaped" | "raw"> {
  let [place, width, opened, told, raw] = [0, 0, false, false, by !== "\t"];
  for await (const lines of linesOf(source)) {
    for (const line of lines) {
      if (++place < from || !line || (width && !opened && !(told ? /\\/ : /["\\]/).test(line))) continue;
      const cells = line.split(by).map((cell) => cell.trim());
      if (!width && cells[0]?.startsWith('"')) return "quoted";
      width ||= cells.length;
      const odd: string = (!told && cells.find((cell) => cell.includes('"') && !/^"[^"]*"$/.test(cell))) || "";
      // A quoted tab or line break leaves this line, or the next, with another number of cells.
      if ((opened || odd.startsWith('"')) && cells.length !== width) return "quoted";
      if (/^".*"$/s.test(odd) && !odd.slice(1, -1).replaceAll('""', "").includes('"')) return "quoted";
      [opened, told, raw] = [odd.startsWith('"'), told || Boolean(odd), raw || cells.some(isRaw)];
    }
  }
  return raw ? "raw" : "escaped";
}
