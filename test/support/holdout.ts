// The holdout's figure for a week of the judge's fleet, and the truth.
import { UNSEEN_REQUEST } from "../../packages/warming/forecast/chance.ts";
import { dayOf } from "../../packages/warming/forecast/history.ts";
import { isWithheldOn } from "../../packages/warming/forecast/holdout.ts";
import type { ProjectDay } from "../../packages/warming/payoff/comparison.ts";
import type { Logged } from "../judge/cache.ts";
import { DAY } from "../judge/fleet.ts";

/** As passes/holdout-days.ts reads them from ClickHouse. A test keeps the two alike. */
export function projectDays(log: Logged[], start: number, share: number): ProjectDay[] {
  const rows = log.filter(({ time }) => time >= start - 7 * DAY && time < start + DAY);
  return [...Map.groupBy(rows, ({ tags }) => tags.team_id)].map(([project, own]) => {
    const day = { isWithheld: isWithheldOn(dayOf(start), project, share), missed: 0, size: 0 };
    for (const { time, ms, tags } of own) {
      if (time < start) day.size += ((tags.request_name ? UNSEEN_REQUEST : 1) * ms) / 1000;
      else if (!tags.request_name) day.missed += ms / 1000;
    }
    return day;
  });
}
