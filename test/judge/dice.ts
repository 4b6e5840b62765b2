// Seeded chance. The judge has its own, since it must share no code with the product.
import { createHash } from "node:crypto";

export function dice(seed: string) {
  let state = createHash("sha256").update(seed).digest().readUInt32BE() || 1;
  /** From 0 up to 1, by xorshift. */
  function next() {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  }
  return {
    chance: (share: number) => next() < share,
    between: (low: number, high: number) => low + (high - low) * next(),
    /** As likely to be in one doubling as in another. */
    anySize: (low: number, high: number) => low * (high / low) ** next(),
    pick: <Item>(items: Item[]) => items[Math.floor(next() * items.length)],
    /** From `least` to `most` results of `make`. */
    some: <Item>(least: number, most: number, make: (index: number) => Item) =>
      Array.from({ length: least + Math.floor(next() * (most - least + 1)) }, (_, index) => make(index)),
  };
}
