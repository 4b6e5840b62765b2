// Days of warming in front of one of the judge's caches, planned and settled in memory by the product's own rules.
// The application logs no hits.
import { fixSettings } from "../../packages/settings/settings.ts";
import { SEAL_SECONDS } from "../../packages/warming/ingest/slices.ts";
import { judgeLatest, type SettledPass } from "../../packages/warming/payoff/missed.ts";
import { type PastWarm, payoffOf } from "../../packages/warming/payoff/settle.ts";
import { simulate as replay } from "../../packages/warming/replay/simulate.ts";
import { runApplication } from "../judge/cache.ts";
import { asksBehind, type RealCache } from "../judge/caches.ts";
import { DAY } from "../judge/fleet.ts";
import { asReplayLog, FIRST_DAY, loggedByVariant } from "./judged.ts";

/** Warming starts on this Monday, with two weeks of log before it. */
const WARMED_FROM = FIRST_DAY + 14 * DAY;

const HOUR = 3600;

export interface Trial {
  seed: string;
  projects: number;
  /** Of warming. */
  days: number;
}

/** The planner believes the TTL that the cache's owner states, and sees each miss that the real cache has. */
async function warmInMemory(cache: RealCache, { seed, projects, days }: Trial) {
  const asks = asksBehind(cache, { seed, projects, start: FIRST_DAY, days: 14 + days });
  const ttl = typeof cache.stated === "number" ? cache.stated : HOUR;
  // The judge logs every hit, so that each request has one row. The hits are dropped below.
  const application = runApplication({ ...cache.application, hits: "tagged" });
  const missed = new Set();
  let asked = 0;
  function askBefore(time: number) {
    for (; asks[asked]?.at < time; asked++) {
      application.ask(asks[asked]);
      if (!application.log.at(-1).tags.cache_hit) missed.add(asks[asked]);
    }
  }
  const log = asReplayLog(asks, ttl, (ask) => {
    askBefore(Math.floor(ask.at) + 1);
    return missed.has(ask);
  });

  const warms: PastWarm[] = [];
  const { settings } = fixSettings({ WEB_ANALYTICS_WARMING_ENABLED: true });
  await replay({ log, hitsSeen: false, ttl, from: WARMED_FROM, until: WARMED_FROM + days * DAY, share: 1 }, settings, {
    learnEvery: DAY,
    forecastsReads: true,
    onWarm(sent, { project_id, variant_id, query }, { read_chance: chance, cost_ms, fresh_until: covered_until }) {
      askBefore(sent);
      const ms = application.warm({ at: sent, project: project_id, query: JSON.parse(query) });
      warms.push({
        project_id,
        variant_id,
        chance,
        cost_ms,
        ms,
        planned: sent,
        sent,
        ttl,
        clock: null,
        covered_until,
      });
    },
  });

  const logged = loggedByVariant(application.log.filter(({ tags }) => !tags.cache_hit));
  return { warms, logged };
}

/** For each hour of warming, the alarm's verdict on the passes that have been settled by then. */
async function hourlyVerdicts(cache: RealCache, trial: Trial) {
  const { warms, logged } = await warmInMemory(cache, trial);
  const passes = Map.groupBy(warms, ({ sent }) => sent);
  const latestFirst: SettledPass[] = [];
  return Array.from({ length: 24 * trial.days }, (_, hour) => {
    const now = WARMED_FROM + hour * HOUR + 300;
    for (const [sent, made] of passes) {
      if (sent + made[0].ttl + SEAL_SECONDS > now) break;
      const payoff = payoffOf(made, logged, { hits_seen: false, by_forecast: true });
      latestFirst.unshift({ settled_at: new Date(now * 1000), payoff });
      passes.delete(sent);
    }
    return judgeLatest(latestFirst, new Date(now * 1000));
  });
}

/** The hours of warming until the alarm first fires, or undefined if it never does. */
export async function hoursUntilAlarm(cache: RealCache, trial: Trial) {
  const hour = (await hourlyVerdicts(cache, trial)).findIndex((verdict) => verdict?.isAlarming);
  return hour < 0 ? undefined : hour;
}

/** Forced refreshes have the most effect where a result lasts long, and is read many times. */
export const HEALTHY_SIX_HOURS: RealCache = {
  application: { ttl: 6 * HOUR },
  stated: 6 * HOUR,
  habits: { forced: 0.09 },
};
