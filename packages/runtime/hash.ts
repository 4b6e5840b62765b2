import { hash } from "node:crypto";

/** A number in [0, 1) that depends on the text alone, spread evenly. */
export function stableFraction(text: string): number {
  return hash("sha256", text, "buffer").readUInt32BE() / 2 ** 32;
}

export function digest(text: string): string {
  return hash("sha256", text).slice(0, 16);
}
