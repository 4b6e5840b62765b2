import { stableFraction } from "../../runtime/hash.ts";

/** The warms that a pass can afford, best first. One that does not fit is passed over; ties keep their order. */
export function withinBudget<Warm extends { worth: number; cost_ms: number }>(
  due: Warm[],
  budgetSeconds: number,
): Warm[] {
  let leftMs = budgetSeconds * 1000;
  return due
    .toSorted((a, b) => b.worth - a.worth)
    .filter(({ cost_ms }) => {
      const fits = cost_ms <= leftMs;
      if (fits) leftMs -= cost_ms;
      return fits;
    });
}

/** A random share of each pass's warms is withheld. The misses among those show what the others prevent. */
export function isWithheld(pass: string, variant: string, share: number): boolean {
  return share > 0 && stableFraction(`holdout:${pass}:${variant}`) < share;
}
