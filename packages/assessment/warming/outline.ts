// What warming has done on a stage comes before what a replay of the log estimates.

import { counted, duration } from "../../presentation/words.ts";
import { SECOND } from "../../runtime/time.ts";
import type { Funnel } from "../../warming/ingest/funnel.ts";
import { funnelNotes } from "../../warming/ingest/funnel.ts";
import type { Outline, Topic } from "../outline.ts";
import { those } from "../outline.ts";
import type { Subject } from "../subject.ts";
import { funnelTable } from "../tables.ts";
import { ESTIMATE, estimateOf, whyNoEstimate } from "./estimate.ts";
import type { WarmingFindings } from "./findings.ts";
import { obstaclesIn } from "./obstacles.ts";
import { warmingOptions } from "./options.ts";
import { pastPasses, payoffTopic } from "./passes.ts";
import type { LogTotals } from "./replayed.ts";

function loggedRequests({ requests, projects, seconds, query_seconds }: LogTotals): Topic {
  const took = query_seconds ? `, which took ${duration(query_seconds * SECOND)} of query time` : "";
  return {
    title: "Query log",
    figure: counted(requests, "request"),
    finding: `of ${counted(projects, "project")} in ${duration(seconds * SECOND)}${took}.`,
  };
}

function nothingToWarm(funnel: Funnel): Topic {
  const finding = "Nothing in it would be warmed.";
  return { title: "Query log", finding, table: funnelTable(funnel), notes: funnelNotes(funnel) };
}

function weekOfWarms(isSimulated: boolean): Topic {
  const finding = `The busiest hour of ${isSimulated ? "simulated" : "real"} warms is what ClickHouse must have room for.`;
  return { title: "When users come, and when warms run", finding, chart: "week" };
}

export function outlineWarming(findings: WarmingFindings, subject: Subject): Outline {
  const { failures, passes, payoff, replayed, unestimated, funnel } = findings;
  const week = replayed?.week;
  const isOn = subject.settings.WARMING_ENABLED;
  const isMeasured = Boolean(payoff.total?.measured);
  const hasEstimate = replayed !== undefined && !whyNoEstimate(replayed.savings);
  const reason = unestimated?.isFailure ? "It takes the query log." : unestimated?.reason;
  return {
    failing: those(
      ...failures,
      unestimated?.isFailure && { title: "Query log", finding: unestimated.reason },
      isOn && funnel && nothingToWarm(funnel),
      ...(replayed ? obstaclesIn(replayed.savings) : []),
    ),
    measured: those(
      isMeasured && payoffTopic(findings),
      passes.length > 0 && pastPasses(findings),
      !isOn && funnel && nothingToWarm(funnel),
      replayed && loggedRequests(replayed.logged),
      week && !week.isSimulated && weekOfWarms(false),
    ),
    estimated: those(
      !isMeasured && payoffTopic(findings),
      replayed ? estimateOf(replayed, subject) : { title: ESTIMATE, finding: `No estimate. ${reason}` },
      week?.isSimulated && week.warms.some(Boolean) && hasEstimate && weekOfWarms(true),
    ),
    changes: replayed ? warmingOptions(replayed, subject) : [],
  };
}
