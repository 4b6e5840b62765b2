import { readFileSync } from "node:fs";

/** The fenced blocks of a docs page in one language. */
export function codeBlocks(page: string, language: string) {
  return [...readFileSync(page, "utf8").matchAll(/^```(\w*)\n(.*?)^```/gms)]
    .filter((match) => match[1] === language)
    .map((match) => match[2] ?? "");
}
