// The one sender works on every open pass at once: the hourly or manual one, and that of the requested warms. What they
// share is here, since the application has one set of limits for all of them.

import { floorTo, HOUR } from "../../runtime/time.ts";
import type { OpenPass } from "./passes.ts";
import type { Warm } from "./warms.ts";

const IN_FLIGHT_A_PROJECT = 2;
/** Requested warms may exceed the limit on requests in flight by this many, so that slow warms of a pass cannot keep them waiting. */
const SLOTS_FOR_REQUESTED = 4;

export interface Slots {
  inFlight: Set<Warm>;
  /** How many HTTP requests each pass that this sender has worked on has made, saved or not. By the pass's id. */
  made: Map<string, { pass: OpenPass; requests: number }>;
  /** For each pass that is being sent, a function that has it look whether it can start more. They are called in this order. */
  wakers: (() => void)[];
}

export function emptySlots(): Slots {
  return { inFlight: new Set(), made: new Map(), wakers: [] };
}

export function hasFreeSlot({ inFlight }: Slots, { requested }: OpenPass, mostInFlight: number): boolean {
  return inFlight.size < mostInFlight + (requested ? SLOTS_FOR_REQUESTED : 0);
}

/** Has `wake` called whenever a slot comes free, first for requested warms. Gives a function that stops that. */
export function watchSlots(slots: Slots, { requested }: OpenPass, wake: () => void): () => void {
  slots.wakers = requested ? [wake, ...slots.wakers] : [...slots.wakers, wake];
  return () => {
    slots.wakers = slots.wakers.filter((other) => other !== wake);
  };
}

/** MAX_REQUESTS covers an hour's requested warms and its other pass together. These are the other's HTTP requests so far. */
export function requestsBeside(pass: OpenPass, { made }: Slots): number {
  const hourOf = ({ started_at }: OpenPass): number => floorTo(started_at, HOUR).getTime();
  const byPass = new Map(Object.entries(pass.requests_beside));
  for (const [id, other] of made)
    if (other.pass.requested !== pass.requested && hourOf(other.pass) === hourOf(pass)) byPass.set(id, other.requests);
  return byPass.values().reduce((sum, requests) => sum + requests, 0);
}

export function fullProjects(inFlight: Set<Warm>): string[] {
  const byProject = Map.groupBy(inFlight, ({ project_id }) => project_id);
  return [...byProject].filter(([, warms]) => warms.length >= IN_FLIGHT_A_PROJECT).map(([project]) => project);
}

/**
 * A variant is not sent while it is in flight, or the older result could overwrite the newer. And a project has only one
 * query in flight that failed before: otherwise two that always time out would be all that it ever gets, since a timeout
 * ends its warms for the pass.
 */
export function mustWait(warm: Warm, { inFlight }: Slots): boolean {
  return inFlight
    .values()
    .some(
      (other) =>
        other.project_id === warm.project_id &&
        (other.variant_id === warm.variant_id || (other.variant_failed && warm.variant_failed)),
    );
}
