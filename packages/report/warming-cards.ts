import * as Plot from "@observablehq/plot";
import { html } from "hono/html";
import type { Assessment } from "../assessment/assess.ts";
import type { LogSavings } from "../assessment/warming/findings.ts";
import {
  describeLargeProjects,
  describeMachines,
  describeQueryTexts,
  describeUnseenHits,
  isMisfit,
  ONCE_FIXED,
  WHY_A_FLOOR,
} from "../assessment/warming/sentences.ts";
import { WEEK_HOURS, type Week } from "../assessment/warming/week.ts";
import { percent } from "../presentation/words.ts";
import { DAY, plus } from "../runtime/time.ts";
import { describeTtls } from "../warming/forecast/ttl/describe.ts";
import type { Ttls } from "../warming/forecast/ttl/ttls.ts";
import { funnelNotes } from "../warming/ingest/funnel.ts";
import { payoffNote } from "../warming/payoff/payoff.ts";
import type { LeftOutByLimits } from "../warming/replay/left-out.ts";
import type { Policy } from "../warming/replay/policies.ts";
import type { WarmingSavings } from "../warming/replay/savings.ts";
import { userName } from "../warming/settings.ts";
import { COLOR, compact, DASHED, dailyBars, draw, month, SHARE } from "./chart.ts";
import { ADVISED, card, figure, type Mark, type Part, soft, table } from "./markup.ts";
import {
  aboutPolicies,
  aboutTtls,
  funnelTable,
  inChanceOrder,
  leftOutTable,
  policiesTable,
  policyName,
  ttlsTable,
} from "./tables.ts";

function curveCards({ warming }: Assessment, savings: WarmingSavings): Part[] {
  const { policies, is_floor } = savings;
  const rows = inChanceOrder(policies);
  const advised = warming.verdict.advice.set?.[userName("MIN_CHANCE")];
  function markOf({ in_force, min_chance }: Policy): Mark | undefined {
    if (in_force) return { kind: "judged", label: warming.verdict.label };
    return min_chance === advised ? ADVISED : undefined;
  }
  const marked = rows.flatMap((policy) => {
    const mark = markOf(policy);
    if (!mark) return [];
    return { ...policy, color: COLOR[mark.kind], label: `MIN_CHANCE ${policy.min_chance} (${mark.label})` };
  });
  const most = Math.max(1, ...rows.map(({ cost }) => cost));
  const at = { x: "cost", y: "page_waiting_saved" };
  const chart = draw(
    { ...Object.fromEntries(marked.map(({ label, color }) => [label, color])), "other settings": COLOR.grey },
    {
      x: {
        type: "sqrt",
        domain: [0, most],
        label: "warms' query time, in times users' own",
        tickFormat: compact,
        ticks: [0, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000].filter(
          (tick) => !tick || (tick <= most && tick >= most / 60),
        ),
      },
      y: {
        ...SHARE,
        domain: [Math.min(0, ...rows.map((row) => row.page_waiting_saved)), 1],
        label: "page waiting spared",
      },
      marks: [
        Plot.line(rows, { ...at, stroke: COLOR.grey }),
        Plot.dot(rows, { ...at, r: 3.5, fill: COLOR.grey, title: policyName }),
        Plot.ruleX(marked, { ...at, ...DASHED, stroke: "label" }),
        Plot.ruleY(marked, { ...at, ...DASHED, stroke: "label" }),
        Plot.dot(marked, { ...at, r: 6, fill: "label", stroke: "var(--card)", title: policyName }),
      ],
    },
  );
  const floor = is_floor && soft(WHY_A_FLOOR);
  return [
    card(
      `Waiting spared against query time spent${isMisfit(savings) ? `, ${ONCE_FIXED}` : ""}`,
      figure(chart),
      soft(
        "Replayed on the log. Each point is a setting of MIN_CHANCE, and the last warms each shape's most requested variant every hour.",
      ),
      floor,
    ),
    card(
      "The settings in figures",
      table(policiesTable(savings), rows.map(markOf)),
      ...[aboutPolicies(savings), describeMachines(savings) ?? []].flat().map(soft),
      ...describeLargeProjects(savings).map((text) => html`<p class="soft">${text}</p>`),
      floor,
    ),
  ];
}

function cacheCard(ttls: Ttls, savings: LogSavings): Part {
  return card(
    "The cache, and what is assumed",
    soft(describeTtls(ttls)),
    table(ttlsTable(savings.lives)),
    ...[aboutTtls(savings.lives), ...describeQueryTexts(savings), describeUnseenHits(savings) ?? []].flat().map(soft),
  );
}

function payoffCard({ warming: { payoff, misses }, now }: Assessment): Part {
  const days = payoff.days.map(({ day, forecast, measured }) => ({
    day: new Date(day),
    noon: plus(new Date(day), DAY / 2),
    forecast: forecast.waiting_saved_seconds / 60,
    measured: measured ? measured.waiting_saved_seconds / 60 : undefined,
    interval: measured?.waiting_saved_interval?.map((seconds) => seconds / 60) ?? [],
  }));
  const chart = draw(
    { measured: COLOR.green, forecast: COLOR.amber },
    {
      marginBottom: 28,
      x: month(now),
      y: { grid: true, label: "minutes of query time spared", ticks: 5, tickFormat: compact },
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
  return (
    payoff.total &&
    card(
      "Forecast against measured payoff",
      figure(chart),
      soft(payoffNote(payoff)),
      misses.note !== undefined && soft(misses.note),
    )
  );
}

function weekCard(week: Week, isFloor: boolean): Part {
  const warms = week.isSimulated ? "warms, as replayed" : "warms";
  const shares = (counts: number[]): { hour: number; share: number }[] => {
    const total = counts.reduce((sum, count) => sum + count) || 1;
    return [...counts, counts.at(-1) ?? 0].map((count, hour) => ({ hour, share: count / total }));
  };
  const at = { x: "hour", y: "share", curve: "step-after" } as const;
  const days = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
  const chart = draw(
    { "users' requests": COLOR.blue, [warms]: COLOR.amber },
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
  return (
    week.requests.some(Boolean) &&
    card(
      "When users come, and when we warm",
      figure(chart),
      week.warms.some(Boolean) && soft("The tallest hour of warms is what the budget and ClickHouse must carry."),
      isFloor && soft("The requests that our warms answered are not in the log, and so are not drawn."),
    )
  );
}

function passesCard({ warming: { passes }, now }: Assessment): Part {
  const legend = {
    "made or still fresh": COLOR.green,
    failed: COLOR.red,
    "over budget": COLOR.amber,
    "out of time": COLOR.grey,
  };
  const bars = dailyBars(
    now,
    legend,
    passes.map((pass) => [
      pass.started_at,
      {
        "made or still fresh": pass.warmed + pass.already_fresh,
        failed: pass.failed + pass.backed_off + pass.project_gone,
        "over budget": pass.over_budget,
        "out of time": pass.dropped,
      },
    ]),
  );
  return (
    passes.some(({ failed, over_budget, dropped }) => failed || over_budget || dropped) &&
    card(
      "Due warms each day",
      figure(bars),
      soft(
        "If they fail, see the warmer's log. If over budget, raise BUDGET_SECONDS or MAX_REQUESTS; if out of time, WARM_CONCURRENCY.",
      ),
    )
  );
}

function limitsCard({ subject: { settings } }: Assessment, leftOut: LeftOutByLimits, savings: WarmingSavings): Part {
  const [head, rows] = leftOutTable(leftOut);
  const tooFast = ["too fast to be worth it (MIN_WAIT_MS)", "-", "-", percent(savings.too_fast_share)];
  const limits = (["MIN_QUERY_COUNT", "MAX_SHAPES_PER_PROJECT", "MAX_SHAPES", "MIN_WAIT_MS"] as const).map(
    (key) => `${key} is ${settings[key].toLocaleString("en-US")}`,
  );
  return (
    leftOut.runs > 0 &&
    card(
      "What is never warmed",
      table([head, [...rows, tooFast]]),
      soft(
        `A shape is a project's query, whatever its date range, and a variant is one exact form of it. Here ${limits.join(", ")}. ` +
          "A request that is too fast may also be in one of the other rows.",
      ),
    )
  );
}

export function warmingCards(assessment: Assessment): Part[] {
  const { replayed, ttls, funnel, week } = assessment.warming;
  const savings = replayed?.savings;
  return [
    ...(savings?.cache.life_seconds && !funnel ? curveCards(assessment, savings) : []),
    savings && ttls && cacheCard(ttls, savings),
    funnel && card("Why nothing would be warmed", table(funnelTable(funnel)), ...funnelNotes(funnel).map(soft)),
    payoffCard(assessment),
    week && weekCard(week, savings?.is_floor ?? false),
    passesCard(assessment),
    replayed && limitsCard(assessment, replayed.limits, replayed.savings),
  ].filter(Boolean);
}
