// One project's demand as the selection's rules take it.

import type { ProjectDemand } from "../ingest/demand.ts";
import { isOfUser, requestsIn } from "../ingest/demand.ts";
import type { AskedVariant } from "../ingest/variants.ts";
import { variantsOf } from "../ingest/variants.ts";
import type { Demanded } from "./cut.ts";

export type DemandedVariant = AskedVariant & Demanded;

/** The variants that a user has asked for. `lookback` is when the last DAYS began, and `dates` is the profile's. */
export function demandedVariants(project: ProjectDemand, dates: string[], lookback: number): DemandedVariant[] {
  const variants = variantsOf(project, dates).map((variant) => ({
    ...variant,
    demand: requestsIn(variant.entries),
    lastAsked: variant.entries.reduce((last, entry) => (isOfUser(entry) ? Math.max(last, entry.last) : last), 0),
    isRecent: variant.entries.some(({ first }) => first >= lookback),
  }));
  return variants.filter(({ demand }) => demand > 0);
}
