// All that `status` shows. It reads Postgres, Redis and the queues, and never ClickHouse.

import { readScanFailures, readWarmingFailures } from "../../assessment/failures.ts";
import type { Topic } from "../../assessment/outline.ts";
import { those } from "../../assessment/outline.ts";
import type { Advice } from "../../presentation/advice.ts";
import { counted } from "../../presentation/words.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Host } from "../../runtime/host.ts";
import { connectPostgres } from "../../runtime/postgres.ts";
import { queueDepth } from "../../runtime/queue-admin.ts";
import { SECOND } from "../../runtime/time.ts";
import { MAX_RECEIVES, QUEUE_NAMES, type QueueName } from "../../runtime/topology.ts";
import type { QueueDepth } from "../../runtime/transport.ts";
import type { Settings } from "../../settings/settings.ts";
import { readSettings } from "../../settings/store.ts";
import { readSpending, type Spending } from "../../suggestions/budget.ts";
import { type JudgedBacklog, judgeBacklog } from "../../suggestions/planning/backlog.ts";
import { readTick, type TickProgress } from "../../suggestions/planning/decisions.ts";
import { configuredProfile } from "../../warming/application/configured.ts";
import { cacheTtl, readTtls, type Ttls } from "../../warming/forecast/ttl/ttls.ts";
import { type Binding, readBinding } from "../../warming/ingest/limits.ts";
import { type Missed, readMissed } from "../../warming/payoff/missed.ts";
import { type DailyPayoff, PAYOFF_DAYS, readPayoff, startOfDays } from "../../warming/payoff/payoff.ts";
import { type Pass, readPasses } from "../../warming/payoff/totals.ts";
import type { Manifest } from "../../warming/select/pieces.ts";
import { connectCache, fetchManifest } from "../../warming/select/redis-copy.ts";
import { adviseOnRequests } from "../../warming/send/rate-limit.ts";
import { longName } from "../../warming/settings.ts";
import { failingJson } from "../outline.ts";

export interface Status extends JudgedBacklog {
  now: Date;
  settings: Settings;
  failing: Topic[];
  queues: [QueueName, QueueDepth][];
  tick?: TickProgress;
  spending: Spending;
  /** The selection in Redis, or why that could not be read. */
  selection?: Manifest;
  cacheError?: string;
  binding: Binding;
  pass?: Pass;
  requested?: Pass;
  rateLimit?: Advice;
  ttls: Ttls;
  payoff: DailyPayoff;
  missed?: Missed;
}

function deadLetters(queues: Status["queues"]): Topic | false {
  const count = queues.reduce((sum, [, depth]) => sum + depth.dead_letters, 0);
  return (
    count > 0 && {
      title: "Queues",
      finding: `${counted(count, "message")} failed ${MAX_RECEIVES} times, and went to a dead-letter queue.`,
      notes: ["`forerunner doctor` looks for the cause. Once that is fixed, `forerunner replay` tries them again."],
    }
  );
}

export async function readStatus(host: Host): Promise<Status> {
  const [db, now] = [connectPostgres(host.env), host.now()];
  const settings = await readSettings(db);
  const queues = await Promise.all(
    QUEUE_NAMES.map(async (name): Promise<Status["queues"][number]> => [name, await queueDepth(host, name)]),
  );
  const cached: Pick<Status, "selection" | "cacheError"> = await fetchManifest(connectCache(host)).then(
    (selection) => ({ selection }),
    (error) => ({ cacheError: messageOf(error) }),
  );
  return {
    now,
    settings,
    failing: those(
      ...(await readWarmingFailures(host)),
      ...(await readScanFailures(host)),
      deadLetters(queues),
      settings.WARMING_ENABLED && cached.cacheError !== undefined && { title: "Selection", finding: cached.cacheError },
    ),
    queues,
    tick: await readTick(db),
    ...(await judgeBacklog(db, settings, now)),
    spending: await readSpending(db, settings, now),
    ...cached,
    binding: await readBinding(db, now),
    pass: (await readPasses(db, now, { limit: 1 }))[0],
    requested: (await readPasses(db, now, { requested: true, limit: 1 }))[0],
    rateLimit: await adviseOnRequests(db, settings, now),
    ttls: await readTtls(db, configuredProfile(host.env), settings),
    payoff: await readPayoff(db, PAYOFF_DAYS, now),
    missed: (await readMissed(db, startOfDays(PAYOFF_DAYS, now)))?.missed,
  };
}

function selectionJson(selection: Manifest, now: Date): object {
  const { selected_at, expires_at, shapes, projects, memory, unread_seconds, flaws } = selection;
  const age_s = Math.round((now.getTime() - Date.parse(selected_at)) / SECOND);
  return { selected_at, expires_at, age_s, shapes, projects, memory, unread_seconds, unusable: flaws };
}

export function statusJson(status: Status): object {
  const { settings, selection } = status;
  return {
    failing: failingJson(status.failing),
    enabled: settings.enabled,
    warming_enabled: settings.WARMING_ENABLED,
    queues: Object.fromEntries(status.queues),
    last_tick: status.tick ?? null,
    backlog: { ...status.backlog, shortfall: status.shortfall ?? null },
    scan_cost: { ...status.spending, daily_budget_usd: settings.daily_budget_usd },
    selection: selection ? selectionJson(selection, status.now) : null,
    cache_error: status.cacheError ?? null,
    demand_store: status.binding,
    last_pass: status.pass ?? null,
    last_requested_warms: status.requested ?? null,
    advised_max_requests: status.rateLimit?.set?.[longName("MAX_REQUESTS")] ?? null,
    cache: cacheTtl(status.ttls),
    payoff: status.payoff,
    missed: status.missed ?? null,
  };
}
