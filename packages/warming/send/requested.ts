// A pass of requested warms gains warms while it is being sent, and holds each project to a share of the budget.

import { forgetFailures } from "./holds.ts";
import { planRequests } from "./plan-request.ts";
import { readUnplanned } from "./requests.ts";
import { readOverspent } from "./room.ts";
import type { Sending } from "./sending.ts";
import type { Warm } from "./warms.ts";
import { TURNS } from "./warms.ts";

/** After planning this many requests, the sender starts their warms before it plans more. */
const REQUESTS_AT_ONCE = 20;

/** Called with each save. */
export async function refreshRequested(sending: Sending): Promise<void> {
  sending.overspent = await readOverspent(sending.db, sending.pass);
  sending.mayHaveRequests = true;
}

/** Plans some of the pass's new requests, and gives whether it had any. */
export async function takeRequests(sending: Sending): Promise<boolean> {
  const { db, pass, queue, attribution, progress } = sending;
  sending.mayHaveRequests = false;
  const requests = await readUnplanned(db, pass.id, REQUESTS_AT_ONCE);
  if (!requests.length) return false;

  for (const { project_id } of requests) forgetFailures(attribution.holds, project_id);
  // With no outage, the pass had paused only because all of its projects had to wait. These may not have to.
  if (!attribution.outages) progress.paused_until = null;
  await planRequests(sending, pass, requests, queue.release());
  sending.mayHaveRequests = true;
  sending.change.resolve();
  return true;
}

/** A request's first warm is always sent, so that every accepted request leads to a warm. */
export function isOverShare({ overspent }: Sending, { project_id, position }: Warm): boolean {
  const isFirstOfRequest = position < TURNS;
  return overspent.has(project_id) && !isFirstOfRequest;
}
