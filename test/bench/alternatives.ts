// Forerunner against what a team would otherwise do, scored by the judge. docs/alternatives.md has the results.
//
// The first 14 days are history only. Stale-while-revalidate (8 settings) and the cron job (224) are tuned on the rest of the
// first half, for each fleet and TTL, as judge/tuning.ts says. Neither serves a result past the TTL, and they are not tried
// together, with Forerunner, or with guessed settings. Forerunner's forecast is refitted once a day. A warm takes as long as its
// query's last request. Requests that miss together are each computed. The seeds were not used in development.
//
// ALTERNATIVES_LOG names a query log to use in place of the made-up fleets. Every request in it counts as a person's.
// For the docs' two real traces, each request was given a duration of one second. In "courses", a course is a project and a
// page is a query (837 pages, with the courses aligned to the same 16 weeks). In "jobs", a user is a project, and a program with
// its size is a query (13 weeks).
import { basename } from "node:path";
import { type Cron, cronJob } from "../judge/cron.ts";
import { type Ask, DAY, fleetAsks } from "../judge/fleet.ts";
import { irregularAsks } from "../judge/irregular.ts";
import { demandsOf, forcedWarms, type Policy, type Score, type Stretch, scoreOf } from "../judge/policies.ts";
import { againstNoCache, tune } from "../judge/tuning.ts";
import { FIRST_DAY, liveWarms } from "../support/judged.ts";
import { range } from "../support/random.ts";
import { readAsks } from "./given-log.ts";
import { type Row, row } from "./measure.ts";

const AGES_IN_HOURS = [1, 6, 24];
const FLEETS = 3;
/** The default of DAYS, and the cron job's longest lookback. Nothing is warmed before it has passed. */
const HISTORY_DAYS = 14;
/** The first half must leave a whole week to tune on. */
const LEAST_DAYS = 2 * (HISTORY_DAYS + 7);

const describeCron = ({ minDays, lookbackDays, hoursADay, daysAWeek }: Cron) =>
  `${minDays} of ${lookbackDays} days, ${hoursADay} h × ${daysAWeek}`;

/** The first half of the requests, less the history that warming needs, and the second half. */
function halvesOf(asks: Ask[]): { tuning: Stretch; scored: Stretch } {
  const [firstDay, endDay] = [Math.floor(asks[0].at / DAY), Math.ceil(asks.at(-1).at / DAY)];
  const middle = Math.floor((firstDay + endDay) / 2) * DAY;
  return {
    tuning: { from: (firstDay + HISTORY_DAYS) * DAY, until: middle },
    scored: { from: middle, until: asks.at(-1).at + 1 },
  };
}

/** Tunes the alternatives on the first half of the requests, and scores all four on the second. */
async function compare(asks: Ask[], ttl: number) {
  const { tuning, scored } = halvesOf(asks);
  const [from, until] = [tuning.from, scored.until];
  const warms = await liveWarms(asks, { from, until, ttl, hitsSeen: true });
  const forerunner = { ttl, refreshesOf: forcedWarms(warms) };

  const past = demandsOf(asks.filter(({ at }) => at < tuning.until));
  const ourLoad = againstNoCache(past, tuning)(scoreOf(past, forerunner, tuning)).load;
  const { staleAfter, cron } = tune(past, ttl, tuning, Math.max(ourLoad, 1));

  const demands = demandsOf(asks);
  const relative = againstNoCache(demands, scored);
  const score = (policy: Policy) => relative(scoreOf(demands, policy, scored));
  return {
    ours: score(forerunner),
    others: {
      "TTL alone": { ...score({ ttl }), setting: "" },
      "stale-while-revalidate": { ...score({ ttl, staleAfter }), setting: `stale after ${staleAfter} s` },
      cron: { ...score({ ttl, refreshesOf: cronJob(demands, cron, { from, until }) }), setting: describeCron(cron) },
    },
  };
}

function meanOf(scores: Score[]): Score {
  const mean = (key: keyof Score) => scores.reduce((sum, score) => sum + score[key], 0) / scores.length;
  return { waiting: mean("waiting"), load: mean("load") };
}

/** A row for the waiting against each alternative, and one for the load. Each is the mean of the fleets. */
async function rowsOf(name: string, fleets: Ask[][], hours: number): Promise<Row[]> {
  const results = await Array.fromAsync(fleets, (asks) => compare(asks, hours * 3600));
  const ours = meanOf(results.map((result) => result.ours));
  const waitingRows = Object.keys(results[0].others).map((other) => {
    const theirs = meanOf(results.map(({ others }) => others[other]));
    const eachFleet = results.map(({ ours, others }) =>
      `${(others[other].waiting / ours.waiting).toFixed(2)} ${others[other].setting}`.trim(),
    );
    const note = `its load is ${theirs.load.toFixed(2)}; ratio by fleet: ${eachFleet.join("; ")}`;
    return row(`${name}, ${hours} h: ${other}`, "% waiting left", 100 * ours.waiting, 100 * theirs.waiting, 2, note);
  });
  const loads = results.map((result) => result.ours.load.toFixed(2)).join("; ");
  return [...waitingRows, row(`${name}, ${hours} h: load`, "× no cache", ours.load, 1, 1, `by fleet: ${loads}`)];
}

/** Nobody can warm a query before it is first asked for. That is the waiting that a cache which never expires leaves. */
function floorRow(name: string, fleets: Ask[][]): Row {
  const scores = fleets.map((asks) => {
    const [demands, { scored }] = [demandsOf(asks), halvesOf(asks)];
    return againstNoCache(demands, scored)(scoreOf(demands, { ttl: Infinity }, scored));
  });
  return row(`${name}: new queries`, "% waiting left", 100 * meanOf(scores).waiting, null, undefined, "by any method");
}

function madeUpTraffic(seed: string): Record<string, Ask[][]> {
  const fleets = range(FLEETS).map((index) => ({ seed: `${seed} ${index}`, projects: 30, start: FIRST_DAY, days: 56 }));
  return { offices: fleets.map(fleetAsks), irregular: fleets.map(irregularAsks) };
}

function givenTraffic(path: string): Record<string, Ask[][]> {
  const asks = readAsks(path);
  const days = asks.length && Math.ceil((asks.at(-1).at - asks[0].at) / DAY);
  if (days < LEAST_DAYS) throw new Error(`${path} covers ${days} days, and the comparison needs ${LEAST_DAYS}.`);
  return { [basename(path)]: [asks] };
}

export async function alternatives(_: unknown, seed = "alternatives benchmark"): Promise<Row[]> {
  const path = process.env.ALTERNATIVES_LOG;
  const rows: Row[] = [];
  for (const [name, fleets] of Object.entries(path ? givenTraffic(path) : madeUpTraffic(seed))) {
    for (const hours of AGES_IN_HOURS) rows.push(...(await rowsOf(name, fleets, hours)));
    rows.push(floorRow(name, fleets));
  }
  return rows;
}
