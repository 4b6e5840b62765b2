import * as Plot from "@observablehq/plot";
import type { Assessment } from "../assessment/assess.ts";
import { sparedBy, whatIsSpared } from "../assessment/warming/estimate.ts";
import { inChanceOrder, policyName } from "../assessment/warming/options.ts";
import { outcomesOf } from "../assessment/warming/passes.ts";
import { WEEK_HOURS } from "../assessment/warming/week.ts";
import { DAY, plus } from "../runtime/time.ts";
import type { Policy } from "../warming/replay/policies.ts";
import { inForceAmong } from "../warming/replay/policies.ts";
import { type Chart, COLOR, compact, DASHED, dailyBars, draw, month, SHARE } from "./chart.ts";

export function passesChart({ warming: { passes }, now }: Assessment): Chart {
  return dailyBars(
    now,
    { succeeded: COLOR.green, failed: COLOR.red, "over budget": COLOR.amber, unsent: COLOR.grey },
    passes.map((pass) => [pass.started_at, outcomesOf(pass)]),
  );
}

export function payoffChart({ warming: { payoff }, now }: Assessment): Chart {
  const days = payoff.days.map(({ day, forecast, measured }) => ({
    day: new Date(day),
    noon: plus(new Date(day), DAY / 2),
    forecast: forecast.waiting_saved_seconds / 60,
    measured: measured ? measured.waiting_saved_seconds / 60 : undefined,
    interval: measured?.waiting_saved_interval?.map((seconds) => seconds / 60) ?? [],
  }));
  return draw(
    { measured: COLOR.green, forecast: COLOR.amber },
    {
      marginBottom: 28,
      x: month(now),
      y: { grid: true, label: "minutes of query time saved", ticks: 5, tickFormat: compact },
      marks: [
        Plot.rectY(
          days.filter(({ measured }) => measured !== undefined),
          { x: "day", interval: "day", y: "measured", fill: COLOR.green },
        ),
        Plot.ruleX(days, { x: "noon", y1: ({ interval }) => interval[0], y2: ({ interval }) => interval[1] }),
        Plot.dot(days, { x: "noon", y: "forecast", r: 3.5, fill: COLOR.amber, stroke: "var(--card)" }),
        Plot.ruleY([0]),
      ],
    },
  );
}

export function weekChart({ warming: { replayed } }: Assessment): Chart | undefined {
  if (!replayed) return undefined;
  const { week, savings } = replayed;
  const shares = (counts: number[]): { hour: number; share: number }[] => {
    const total = counts.reduce((sum, count) => sum + count) || 1;
    return [...counts, counts.at(-1) ?? 0].map((count, hour) => ({ hour, share: count / total }));
  };
  const at = { x: "hour", y: "share", curve: "step-after" } as const;
  const days = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
  const chart = draw(
    { "users' requests": COLOR.blue, [week.isSimulated ? "simulated warms" : "warms"]: COLOR.amber },
    {
      x: {
        domain: [0, WEEK_HOURS],
        label: "UTC",
        ticks: days.map((_, day) => 24 * day + 12),
        tickSize: 0,
        tickFormat: (hour: number) => days[Math.floor(hour / 24)],
      },
      y: { ...SHARE, tickFormat: ".1~%", label: "of the week, each hour" },
      marks: [
        Plot.gridX(days.map((_, day) => 24 * day)),
        Plot.areaY(shares(week.requests), { ...at, fill: COLOR.blue, fillOpacity: 0.6 }),
        Plot.line(shares(week.warms), { ...at, stroke: COLOR.amber, strokeWidth: 1.2 }),
        Plot.ruleY([0]),
      ],
    },
  );
  const lacking = "The requests that warming has served are not in the log, and so are not drawn.";
  return { ...chart, caption: savings.is_floor ? lacking : undefined };
}

export function policiesChart({ warming: { replayed } }: Assessment): Chart | undefined {
  if (!replayed) return undefined;
  const { savings } = replayed;
  const policies = inChanceOrder(savings.policies);
  const judged = [inForceAmong(policies)];
  const most = Math.max(1, ...policies.map(({ cost }) => cost));
  const spared = (policy: Policy): number => sparedBy(policy, savings);
  const at = { x: "cost", y: spared };
  return draw(
    { [`MIN_CHANCE ${inForceAmong(policies).min_chance}`]: COLOR.judged, "the table's other rows": COLOR.grey },
    {
      x: {
        type: "sqrt",
        domain: [0, most],
        label: "warms, in times users' own queries",
        tickFormat: compact,
        ticks: [0, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000].filter(
          (tick) => !tick || (tick <= most && tick >= most / 60),
        ),
      },
      y: { ...SHARE, domain: [0, 1], clamp: true, label: `less ${whatIsSpared(savings)}` },
      marks: [
        Plot.line(policies, { ...at, stroke: COLOR.grey }),
        Plot.dot(policies, { ...at, r: 3.5, fill: COLOR.grey, title: policyName }),
        Plot.ruleX(judged, { ...at, ...DASHED, stroke: COLOR.judged }),
        Plot.ruleY(judged, { ...at, ...DASHED, stroke: COLOR.judged }),
        Plot.dot(judged, { ...at, r: 6, fill: COLOR.judged, stroke: "var(--card)", title: policyName }),
      ],
    },
  );
}
