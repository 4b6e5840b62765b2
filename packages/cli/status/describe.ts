// A stage's status in words, in the order that `savings` and the report use.

import { type Topic, those } from "../../assessment/outline.ts";
import { keepingUp } from "../../assessment/scans/options.ts";
import { payoffTable } from "../../assessment/tables.ts";
import { counted, dollars, duration, when } from "../../presentation/words.ts";
import { SECOND } from "../../runtime/time.ts";
import type { Spending } from "../../suggestions/budget.ts";
import { describeBudgetSpent } from "../../suggestions/budget.ts";
import { describeBacklog } from "../../suggestions/planning/backlog.ts";
import type { TickProgress } from "../../suggestions/planning/decisions.ts";
import { describeTtls } from "../../warming/forecast/ttl/describe.ts";
import { describeFlaws } from "../../warming/ingest/flaws.ts";
import { describeBinding } from "../../warming/ingest/limits.ts";
import { describeMissed } from "../../warming/payoff/missed.ts";
import { payoffNote } from "../../warming/payoff/payoff.ts";
import { describeFailures } from "../../warming/payoff/totals.ts";
import type { Cli } from "../cli.ts";
import { nextStep } from "../command-line.ts";
import { sectionBlocks, topicBlocks } from "../outline.ts";
import { type Block, table } from "../output.ts";
import { aboutWarmed, describePass } from "../selection.ts";
import type { Status } from "./read.ts";

const ABOUT_WARM_QUEUE =
  "The messages in the warm queue are timers, not unsent warms. They restart a pass whose process has died, and otherwise go away by themselves.";

function describeTick(tick: TickProgress): string {
  const open = `${tick.checking} checking, ${tick.scanning} scanning`;
  const calledOff = tick.called_off
    ? ` (${tick.forwarded - tick.called_off} went ahead, ${tick.called_off} called off)`
    : "";
  return `${when(tick.time)}: ${tick.forwarded} sent to be scanned${calledOff}, ${tick.skipped} skipped, ${tick.check_failed} failed; ${open}`;
}

function describeSpending({ today_usd, yesterday_usd }: Spending, budget: number): string {
  const [today, yesterday] = [today_usd, yesterday_usd].map((usd) => (usd === null ? "none reported" : dollars(usd)));
  return `${yesterday} yesterday, ${today} today (UTC); ${budget ? `the budget is ${dollars(budget)} a day` : "no budget"}`;
}

function describeSelection({ selection, cacheError, now }: Status): string {
  if (!selection) return cacheError ?? "none cached";
  const { shapes, projects, selected_at, expires_at } = selection;
  const age = duration(now.getTime() - Date.parse(selected_at));
  return `${counted(shapes, "shape")} of ${counted(projects, "project")}, ${age} old, fresh until ${when(expires_at)}`;
}

function overview(status: Status): Block {
  const { settings, tick, pass, requested } = status;
  return table(
    [],
    those(
      ["scans", settings.enabled ? "on" : "off"],
      ["last tick", tick ? describeTick(tick) : "none"],
      ["backlog", describeBacklog(status.backlog)],
      ["scan cost", describeSpending(status.spending, settings.daily_budget_usd)],
      ["warming", settings.WARMING_ENABLED ? "on" : "off"],
      ["selection", describeSelection(status)],
      ["last pass", pass ? describePass(pass) : "none"],
      requested && ["requested warms", `since ${describePass(requested)}`],
    ),
  );
}

function measured(status: Status): Block[] {
  const { settings, queues, tick, selection, pass, requested, payoff, missed } = status;
  return [
    overview(status),
    ...(pass ? describeFailures(pass).map((text) => `In the last pass: ${text}`) : []),
    ...(requested ? describeFailures(requested).map((text) => `On request: ${text}`) : []),
    status.spending.at_budget && describeBudgetSpent(settings),
    Boolean(tick?.guard_tripped) &&
      `The row guard tripped on ${tick?.guard_tripped} of the last tick's checks: they would have read more rows than ACTIVITY_GUARD_ROWS allows. Those projects were scanned, though they may be quiet. \`forerunner doctor\` checks the table's primary key, which is the usual cause.`,
    pass && aboutWarmed(pass, status.ttls.profile),
    selection?.unread_seconds
      ? `The selection covers only part of its lookback: ${duration(selection.unread_seconds * SECOND)} of the query log had not been read when it was made. It is made again in the next hour.`
      : undefined,
    ...describeFlaws(selection?.flaws ?? {}),
    describeBinding(status.binding),
    table(
      ["queue", "waiting", "in flight", "dead letters"],
      queues.map(([name, depth]) => [name, depth.waiting, depth.in_flight, depth.dead_letters]),
    ),
    queues.some(([name, depth]) => name === "warm" && depth.waiting) && ABOUT_WARM_QUEUE,
    payoff.total ? table(...payoffTable(payoff)) : undefined,
    (payoff.total ? payoff.total.measured !== null : Boolean(pass ?? requested)) && payoffNote(payoff),
    missed && `On these days, ${describeMissed(missed)}.`,
  ];
}

function estimated({ settings, selection, pass, payoff, ttls }: Status): Block[] {
  return [
    payoff.total?.measured === null && payoffNote(payoff),
    (settings.WARMING_ENABLED || Boolean(selection ?? pass)) && describeTtls(ttls),
  ];
}

export function describeStatus(cli: Cli, status: Status): Block[] {
  const { failing, shortfall, rateLimit, settings } = status;
  const blocksOf = (topics: Topic[]): Block[] =>
    topics.flatMap((topic) => topicBlocks(topic, (set) => nextStep(cli, set, { kind: "stage", assignments: [] })));
  const changes = those(
    shortfall && keepingUp(shortfall, settings),
    rateLimit && { title: "Rate limit", finding: rateLimit.text, set: rateLimit.set },
  );
  return [
    ...sectionBlocks("failing", blocksOf(failing)),
    ...sectionBlocks("measured", measured(status)),
    ...sectionBlocks("estimated", estimated(status)),
    ...sectionBlocks("changes", blocksOf(changes)),
  ];
}
