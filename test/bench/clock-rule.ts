// What a sensible person would write without us: each hour, warm what was asked for at about this time on some of the
// last 14 days, or in the last hour. It has its own cache, of one hour, and sees every request at once.
import type { Request } from "../support/habits.ts";

const [HOUR, DAY, LOOKBACK_DAYS] = [3600, 86_400, 14];
const PASS_SECOND = 300;
/** As our own planner does by default. */
const LEAST_MS = 200;

interface Rule {
  /** "About this time" is the coming hour, and this many seconds on each side. */
  margin: number;
  leastDays: number;
  /** A query of the last hour is warmed if the lookback has this many requests for it. */
  lastHourFrom: number;
  /** A result with this many seconds left is not computed again. */
  freshEnough: number;
}

const passOf = (time: number) => Math.ceil((time - PASS_SECOND) / HOUR);

/** For each pass, on how many of the days before it the query was asked for at about that time. */
function daysByPass(asked: Request[], margin: number) {
  const days = new Map<number, Set<number>>();
  for (const { time } of asked)
    for (let later = 1; later <= LOOKBACK_DAYS; later++)
      for (let pass = passOf(time + later * DAY - HOUR - margin); pass < passOf(time + later * DAY + margin); pass++)
        days.set(pass, (days.get(pass) ?? new Set()).add(later));
  return days;
}

function simulate(
  asked: Request[],
  days: Map<number, Set<number>>,
  rule: Rule | undefined,
  from: number,
  until: number,
) {
  const tally = { waited: 0, spent: 0 };
  let [expires, next] = [0, 0];
  function askUntil(time: number) {
    for (; asked[next]?.time <= time; next++) {
      if (asked[next].time < expires) continue;
      expires = asked[next].time + HOUR;
      if (asked[next].time >= from) tally.waited += asked[next].ms;
    }
  }
  for (let pass = passOf(from); rule && pass < passOf(until); pass++) {
    const now = pass * HOUR + PASS_SECOND;
    askUntil(now);
    const last = asked[next - 1];
    if (!last || last.ms < LEAST_MS || expires - now >= rule.freshEnough) continue;
    const isRecent = last.time > now - HOUR && asked[next - rule.lastHourFrom]?.time > now - LOOKBACK_DAYS * DAY;
    if (!isRecent && (days.get(pass)?.size ?? 0) < rule.leastDays) continue;
    expires = now + 1 + HOUR;
    tally.spent += last.ms;
  }
  askUntil(until);
  return tally;
}

/** The least cost at which any of its settings, or any mix of two, saves this share. It is tuned on the same requests. */
export function clockRuleCost(requests: Request[], saved: number, from: number, until: number) {
  const variants = [...Map.groupBy(requests, ({ project, query }) => project + JSON.stringify(query)).values()];
  const cold = variants.reduce((sum, asked) => sum + simulate(asked, new Map(), undefined, from, until).waited, 0);
  const points = [0, 900, 1800, 3600, 7200].flatMap((margin) => {
    const days = variants.map((asked) => daysByPass(asked, margin));
    const rules = [1, 2, 3, 4, 5, 6, 8].flatMap((leastDays) =>
      [1, 2, 5, Infinity].flatMap((lastHourFrom) =>
        [1800, HOUR].map((freshEnough) => ({ margin, leastDays, lastHourFrom, freshEnough })),
      ),
    );
    return rules.map((rule) => {
      const tallies = variants.map((asked, index) => simulate(asked, days[index], rule, from, until));
      const sum = (key: "waited" | "spent") => tallies.reduce((total, tally) => total + tally[key], 0) / cold;
      return { saved: 1 - sum("waited"), cost: sum("spent") };
    });
  });
  const { less = [], enough = [] } = Object.groupBy(points, (point) => (point.saved < saved ? "less" : "enough"));
  const mixes = less.flatMap((low) =>
    enough.map((high) => low.cost + ((high.cost - low.cost) * (saved - low.saved)) / (high.saved - low.saved)),
  );
  return mixes.reduce((least, cost) => Math.min(least, cost), Infinity);
}
