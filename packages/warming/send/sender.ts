// Works through a pass's list. One sender is enough: the application does the work, so it can have many warms in flight.

import { MINUTE, plus, SECOND } from "../../runtime/time.ts";
import { WARM_TIMEOUT } from "../application/warm.ts";
import { concludeAtEnd, concludeUnexplained, failingProjects, giveUpWaiting, isInDoubt } from "./attribution.ts";
import { causeUnsent, waitingProjects } from "./holds.ts";
import { endPass } from "./passes.ts";
import { isOverShare, takeRequests } from "./requested.ts";
import { keepSaving, save } from "./save.ts";
import { hasRequestsLeft, startWarm } from "./send-warm.ts";
import type { Sender, Sending, Shift } from "./sending.ts";
import { apply, noteStoreFailure, record, startSending } from "./sending.ts";
import { fullProjects, hasFreeSlot, mustWait, watchSlots } from "./slots.ts";
import type { Warm } from "./warms.ts";

/** No warm starts if the last save is older than this, since only a save notices a deletion or that warming is off. */
const MAX_SAVE_AGE = 5 * SECOND;
/** A shorter pause is slept through. For a longer one, the sender leaves the pass to a later invocation. */
const LONG_PAUSE = MINUTE;
/** A warm may be asked for twice, and its outcome must then be stored. */
export const TIME_FOR_A_WARM = 2 * WARM_TIMEOUT + 30 * SECOND;

/** Sends until the pass is done, stopped or paused for long, or the sender's time is nearly up. */
export async function sendPass(sender: Sender, shift: Shift): Promise<void> {
  const sending = startSending(sender, shift);
  await save(sending);

  const stopWatching = watchSlots(shift.slots, shift.pass, () => sending.change.resolve());
  const finished = new AbortController();
  const saving = keepSaving(sending, finished.signal);
  while (!sending.ending || sending.inFlight.size) {
    sending.change = Promise.withResolvers();
    await startAllThatCan(sending).catch((error) => noteStoreFailure(sending, error));
    if (!sending.ending || sending.inFlight.size) await sending.change.promise;
  }
  finished.abort();
  stopWatching();
  await saving;

  apply(sending, concludeAtEnd(sending.attribution));
  await save(sending);
  if (sending.ending !== "hand_on") await endPass(sender.db, shift.pass.id, sending.ending, sender.host.now());
}

async function startAllThatCan(sending: Sending): Promise<void> {
  const { host, pass, queue, attribution, inFlight, slots } = sending;
  // A request that cannot be planned must not hold up the warms of those that were.
  if (sending.mayHaveRequests && !sending.ending)
    await takeRequests(sending).catch((error) => noteStoreFailure(sending, error));
  while (mayStart(sending)) {
    const waits = waitingProjects(attribution.holds, host.now().getTime());
    const paused = waits.map(([project]) => project);
    const busy = [...failingProjects(attribution), ...fullProjects(inFlight)];
    const full = fullProjects(slots.inFlight);
    if (isInDoubt(attribution)) {
      const probe = await queue.draw(
        [...busy, ...full, ...paused, ...attribution.holds.givenUp.keys()],
        attribution.outages,
      );
      if (!probe) apply(sending, concludeUnexplained(attribution));
      // Another pass may have started warms of its project during the draw.
      else if (fullProjects(slots.inFlight).includes(probe.project_id) || mustWait(probe, slots)) return;
      else if (mayStart(sending)) take(sending, probe);
      continue;
    }

    const blocked = new Set([...busy, ...paused]);
    const isNext = ({ project_id }: Warm): boolean => !blocked.has(project_id);
    const warm = queue.waiting().find((one) => isNext(one) && !full.includes(one.project_id) && !mustWait(one, slots));
    if (warm) {
      take(sending, warm);
      continue;
    }
    // A project whose slots another pass holds is not passed over, so that its warm is at hand when one comes free.
    if (await queue.readMore(busy, paused)) continue;
    if (inFlight.size || queue.waiting().some(isNext) || sending.mayHaveRequests) return;

    // Nothing can be sent, and no answer is on its way.
    if (pass.requested && (await takeRequests(sending))) continue;
    if (attribution.unexplained.length) apply(sending, concludeUnexplained(attribution));
    else if (waits.length) waitForProjects(sending, waits);
    // A pass of requested warms stays open, since more requests may come.
    else sending.ending = pass.requested ? "hand_on" : {};
  }
}

function waitForProjects({ pass, progress, attribution }: Sending, waits: [project: string, until: number][]): void {
  const resumeAt = new Date(Math.min(...waits.map(([, until]) => until)));
  const projects = waits.map(([project]) => project);
  if (resumeAt >= pass.ends_at && giveUpWaiting(attribution, projects, progress.rate_limited)) return;
  progress.paused_until = resumeAt;
}

function mayStart(sending: Sending): boolean {
  sending.ending ??= reasonToEnd(sending);
  return !sending.ending && hasRoom(sending);
}

/** Sends a warm, unless its project is to get no more. */
function take(sending: Sending, warm: Warm): void {
  const { queue, attribution, barred } = sending;
  const { position, project_id } = warm;
  queue.take(warm);
  const cause = causeUnsent(attribution.holds, project_id);
  if (barred.has(project_id)) record(sending, { position, outcome: "project_gone" });
  else if (cause) record(sending, { position, ...cause });
  else if (isOverShare(sending, warm)) record(sending, { position, outcome: "over_budget" });
  else startWarm(sending, warm);
}

function reasonToEnd(sending: Sending): Sending["ending"] {
  const { host, pass, progress, remainingMs } = sending;
  const resumeAt = new Date(Math.max(host.now().getTime(), progress.paused_until?.getTime() ?? 0));
  if (progress.spent_ms >= pass.budget_ms || !hasRequestsLeft(sending)) return { limit_reached: true };
  if (resumeAt >= pass.ends_at) return {};
  if (resumeAt > plus(host.now(), LONG_PAUSE) || remainingMs() < TIME_FOR_A_WARM) return "hand_on";
  return undefined;
}

function hasRoom({ host, pass, progress, attribution, inFlight, slots, mostInFlight, savedAt }: Sending): boolean {
  const now = host.now();
  if (now.getTime() - savedAt > MAX_SAVE_AGE) return false;
  if (progress.paused_until && progress.paused_until > now) return false;
  if (isInDoubt(attribution) && inFlight.size) return false;
  if (!hasFreeSlot(slots, pass, mostInFlight)) return false;
  // Until a warm's time has been measured, its estimate counts against the budget.
  const expectedMs = [...inFlight].reduce((sum, { cost_ms }) => sum + Math.min(cost_ms, WARM_TIMEOUT), 0);
  return progress.spent_ms + expectedMs < pass.budget_ms;
}
