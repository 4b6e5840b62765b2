import { stableFraction } from "../../packages/runtime/hash.ts";

export type Random = ReturnType<typeof seeded>;

export function seeded(seed: number | string) {
  let draws = 0;
  const next = () => stableFraction(`${seed}:${draws++}`);
  const int = (below: number) => Math.floor(next() * below);
  return {
    next,
    int,
    chance: (share: number) => next() < share,
    pick: <Item>(items: readonly Item[]) => items[int(items.length)] as Item,
  };
}

export const range = (length: number) => Array.from({ length }, (_, index) => index);
