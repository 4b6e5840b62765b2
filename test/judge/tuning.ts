// Tunes stale-while-revalidate and the cron job as their owner would: by trying settings on past traffic.
import { type Cron, cronJob } from "./cron.ts";
import { type Demand, type Score, type Stretch, scoreOf } from "./policies.ts";

/** Waiting that differs by less than this share of that with no cache is not worth any more load. */
const NEGLIGIBLE = 0.005;

/** As shares of the TTL. */
const STALE_AFTER = [0, 1 / 288, 1 / 72, 1 / 24, 1 / 12, 1 / 6, 1 / 4, 1 / 2];
/** For each lookback in days, on how many of them a query must have been asked for. */
const POPULAR = { 1: [1], 3: [1, 2], 7: [1, 2, 3, 4, 5], 14: [1, 2, 3, 4, 5, 6, 8, 10] };

const CRONS: Cron[] = Object.entries(POPULAR).flatMap(([lookback, minimums]) =>
  minimums.flatMap((minDays) =>
    [2, 4, 6, 9, 12, 16, 24].flatMap((hoursADay) =>
      [5, 7].map((daysAWeek) => ({ lookbackDays: Number(lookback), minDays, hoursADay, daysAWeek })),
    ),
  ),
);

/** Gives a score as shares of that with no cache. */
export function againstNoCache(demands: Demand[], stretch: Stretch): (score: Score) => Score {
  const none = scoreOf(demands, { ttl: 0 }, stretch);
  return ({ waiting, load }) => ({ waiting: waiting / none.waiting, load: load / none.load });
}

/** Of the trials within `maxLoad`, the cheapest that leaves about the least waiting. If none is within it, the cheapest. */
export function bestOf<Trial extends Score>(trials: Trial[], maxLoad: number): Trial {
  const cheapestFirst = trials.toSorted((a, b) => a.load - b.load);
  const affordable = cheapestFirst.filter(({ load }) => load <= maxLoad);
  const least = Math.min(...affordable.map(({ waiting }) => waiting));
  return affordable.find(({ waiting }) => waiting <= least + NEGLIGIBLE) ?? cheapestFirst[0];
}

/** The best settings for the stretch. `maxLoad` is a multiple of the load with no cache. */
export function tune(demands: Demand[], ttl: number, stretch: Stretch, maxLoad: number) {
  const relative = againstNoCache(demands, stretch);
  const staleTrials = STALE_AFTER.map((share) => {
    const staleAfter = Math.round(share * ttl);
    return { staleAfter, ...relative(scoreOf(demands, { ttl, staleAfter }, stretch)) };
  });
  const cronTrials = CRONS.map((cron) => {
    const refreshesOf = cronJob(demands, cron, stretch);
    return { cron, ...relative(scoreOf(demands, { ttl, refreshesOf }, stretch)) };
  });
  return { staleAfter: bestOf(staleTrials, maxLoad).staleAfter, cron: bestOf(cronTrials, maxLoad).cron };
}
