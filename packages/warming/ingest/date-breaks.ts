// Dates that move, but not in a way that a warm can follow. These are only reported.

import { when, wholePercent } from "../../presentation/words.ts";
import { DAY_SECONDS, SECOND } from "../../runtime/time.ts";
import { DATE_WITH_TIME, mayMove, timeOfDate } from "../application/dates.ts";
import { dayOf } from "../forecast/history.ts";
import type { DatedText } from "./date-fields.ts";
import { datedTexts } from "./date-fields.ts";
import type { Trace } from "./trace.ts";

/** A problem is reported if it affects this share of the queries that were sent on several days. */
const LEAST_REPORTED = 0.1;
/** Texts are compared in pairs, so only this many of a query's are taken from each day. */
const TEXTS_A_DAY = 10;

/** How a text's dates stand to those of the same query on an earlier day. The first that holds is taken. */
const STEPS = ["in_step", "off_by_an_hour", "partly_fixed"] as const;
type Step = (typeof STEPS)[number];

function timesIn({ query, first }: DatedText): number[] {
  const dates = Array.from(query.matchAll(new RegExp(DATE_WITH_TIME, "g")), ([, date = ""]) => date);
  return dates.filter((date) => mayMove(date, dayOf(first))).map(timeOfDate);
}

function stepBetween(earlier: DatedText, later: DatedText): Step | undefined {
  const elapsed = (dayOf(later.first) - dayOf(earlier.first)) * DAY_SECONDS;
  const before = timesIn(earlier);
  const moved = timesIn(later).map((time, index) => time - (before[index] ?? Number.NaN));
  if (moved.every((seconds) => seconds === elapsed) || moved.every((seconds) => seconds === 0)) return "in_step";
  if (moved.every((seconds) => [0, 3600].includes(Math.abs(seconds - elapsed)))) return "off_by_an_hour";
  // A profile can list the date that moves and leave out the one that stays.
  if (moved.every((seconds) => seconds === 0 || seconds === elapsed)) return later.moves ? "in_step" : "partly_fixed";
  return undefined;
}

/** The steps of one query, whatever its dates, from each day on which it was sent to the next. */
function stepsOf(texts: DatedText[]): { step: Step | undefined; at: number }[] {
  const inOrder = texts.toSorted((a, b) => a.first - b.first);
  const days = [...Map.groupBy(inOrder, ({ first }) => dayOf(first)).values()].map((day) => day.slice(0, TEXTS_A_DAY));
  return days.slice(1).flatMap((ofDay, index) =>
    ofDay.map((later) => {
      const found = (days[index] as DatedText[]).map((earlier) => stepBetween(earlier, later));
      return { step: STEPS.find((step) => found.includes(step)), at: later.first };
    }),
  );
}

export function describeDateBreaks(trace: Trace): string[] {
  const undated = ({ project_id, query }: DatedText): string =>
    `${project_id} ${query.replace(new RegExp(DATE_WITH_TIME, "g"), "?")}`;
  const queries = [...Map.groupBy(datedTexts(trace), undated).values()].map(stepsOf).filter((steps) => steps.length);
  const having = (wanted: Step): number[] =>
    queries.flatMap((steps) => steps.find(({ step }) => step === wanted)?.at ?? []);
  const [partlyFixed, shifted] = [having("partly_fixed"), having("off_by_an_hour")];
  const shareOf = (some: number[]): number => some.length / (queries.length || 1);
  const ofQueries = (some: number[]): string => `${wholePercent(shareOf(some))} of the queries with dates`;

  const notes: string[] = [];
  if (shareOf(partlyFixed) >= LEAST_REPORTED)
    notes.push(
      `In ${ofQueries(partlyFixed)}, one date stays while another moves, as in a month to date. Each day's is then a new query, which is never warm. A profile's \`dates\` can follow that, if the two are fields of their own and it lists only the one that moves.`,
    );
  if (shareOf(shifted) >= LEAST_REPORTED) {
    const first = new Date(shifted.reduce((least, time) => Math.min(least, time)) * SECOND);
    notes.push(
      `In ${ofQueries(shifted)}, the times shifted by an hour around ${when(first).slice(0, 10)}, as they do when summer time starts or ends. A query is new each time that one of its dates crosses that change, so warming saves less for as long as its range spans it.`,
    );
  }
  return notes;
}
