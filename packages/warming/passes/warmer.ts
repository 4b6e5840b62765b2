import pMap from "p-map";
import type { Delivery } from "../../runtime/handlers.ts";
import type { Host } from "../../runtime/host.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import type { Send } from "../../runtime/queue.ts";
import { DAY, HOUR, plus, SECOND } from "../../runtime/time.ts";
import { type Answer, REPLAY_TIMEOUT, type Replay } from "../application/warm.ts";
import { readWarmingSettings } from "../settings.ts";
import {
  type Backoff,
  type Claim,
  claimProject,
  type Outcome,
  releaseProject,
  stopPass,
  type WarmMessage,
} from "./passes.ts";

const IN_FLIGHT = 2;
/** How soon to look again at a project that another warmer holds. */
const BUSY_WAIT = 5 * SECOND;

export interface Warmer {
  host: Host;
  db: Postgres;
  warm: Send;
  replay: Replay;
}

/** One message of the warm queue: some or all of one project's shapes. */
export async function runWarmer(warmer: Warmer, message: WarmMessage, delivery: Delivery): Promise<void> {
  const { host, db } = warmer;
  if (!(await readWarmingSettings(db)).WEB_ANALYTICS_WARMING_ENABLED)
    return stopPass(db, message.pass_id, "warming was switched off", host.now());
  const claim = await claimProject(db, message, host.now());
  if (!claim) return;

  const { left, freeAt } = claim.mine
    ? await workOn(warmer, message, claim, delivery)
    : { left: message.shapes, freeAt: claim.holder ? plus(host.now(), BUSY_WAIT) : claim.busy_until };
  // The pass's end bounds this chain of messages.
  if (!left.length || freeAt >= claim.ends_at) return;
  const delaySeconds = Math.max(freeAt.getTime() - host.now().getTime(), 0) / SECOND;
  await warmer.warm([{ body: JSON.stringify({ ...message, shapes: left }), delaySeconds }]);
}

async function workOn(
  { host, db, replay }: Warmer,
  message: WarmMessage,
  claim: Claim,
  delivery: Delivery,
): Promise<{ left: WarmMessage["shapes"]; freeAt: Date }> {
  const todo = message.shapes.filter(({ shape_id }) => !claim.outcomes[shape_id]);
  const outcomes: Record<string, Outcome> = {};
  const backoff: Backoff = Object.fromEntries(
    Object.entries(claim.backoff).filter(([, { until }]) => until > host.now().getTime() - 7 * DAY),
  );
  /** The first answer that speaks for the whole project. */
  let halt: Answer | undefined;
  let freeAt = new Date(0);
  const outOfTime = (): boolean => delivery.remainingMs() < REPLAY_TIMEOUT + 10 * SECOND || host.now() >= claim.ends_at;

  await pMap(
    todo,
    async ({ shape_id, query }) => {
      if ((backoff[shape_id]?.until ?? 0) > host.now().getTime()) outcomes[shape_id] = "backed_off";
      if (outcomes[shape_id] || (!halt && outOfTime())) return;
      const answer = halt ?? (await replay(message.project_id, query));
      if (answer !== halt && "problem" in answer) {
        host.log("warn", "replay failed", { project: message.project_id, shape: shape_id, problem: answer.problem });
      }
      if (answer.kind === "throttled")
        freeAt = new Date(Math.max(freeAt.getTime(), host.now().getTime() + answer.waitMs));
      else if (answer.kind !== "token_rejected")
        outcomes[shape_id] = answer.kind === "refused" ? "failed" : answer.kind;

      if (answer.kind === "warmed" || answer.kind === "already_fresh") delete backoff[shape_id];
      else if (answer.kind === "failed") backoff[shape_id] = backOff(backoff[shape_id]?.failures ?? 0, host.now());
      else halt ??= answer;
    },
    { concurrency: IN_FLIGHT },
  );

  if (halt?.kind === "token_rejected") {
    host.count("WarmTokenRejected");
    host.log("error", "the application rejected WARM_TOKEN; the pass is stopped", { pass: message.pass_id });
    await stopPass(db, message.pass_id, "the application rejected WARM_TOKEN", host.now());
  }
  await releaseProject(db, message, { holder: claim.holder, outcomes, backoff, freeAt });
  const count = (...kinds: Outcome[]): number => Object.values(outcomes).filter((kind) => kinds.includes(kind)).length;
  host.count("ShapesSucceeded", count("warmed", "already_fresh"));
  host.count("ShapesFailed", count("failed", "project_gone"));
  return { left: halt?.kind === "token_rejected" ? [] : todo.filter(({ shape_id }) => !outcomes[shape_id]), freeAt };
}

/** The next pass tries again after one failure. From the second on, the wait is 2 hours, doubling to a day. */
function backOff(earlierFailures: number, now: Date): Backoff[string] {
  const wait = earlierFailures ? Math.min(2 ** earlierFailures * HOUR, DAY) : 0;
  return { failures: earlierFailures + 1, until: now.getTime() + wait };
}
