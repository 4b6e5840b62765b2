// Every request of a made-up fleet: people who open dashboards of several tiles, pollers, jobs and one-off queries.
import { dice } from "./dice.ts";

export const DAY = 86_400;
const ZONES = [-8, -5, -5, 0, 1, 1, 5.5, 9];

export interface Ask {
  /** When it starts, in epoch seconds. */
  at: number;
  project: string;
  query: object;
  /** How long it takes if it is computed. */
  ms: number;
  /** The page load that it belongs to. A machine's request has none. */
  page?: string;
  /** Which of the project's people asks. */
  user?: number;
  /** The hours from UTC of the person who asks. */
  zone?: number;
  /** It is computed whatever the cache holds. */
  forced?: boolean;
}

export interface Fleet {
  seed: string | number;
  projects: number;
  /** A UTC midnight. */
  start: number;
  days: number;
  /** Hours from UTC. */
  zones?: number[];
  /** Without reloads, a person opens one page a day at most, and nobody shares a dashboard. */
  reloads?: boolean;
  /** Each project has this many people, who all use the same dashboard most. Otherwise it has 1 to 4, each with a favourite. */
  team?: number;
  /** The share of page loads that force a refresh of every tile, and of tiles that are refreshed by themselves. */
  forced?: number;
  forcedTiles?: number;
  /** Each project has an export that runs once a day. */
  dailyJob?: boolean;
  /** Each project has a daily report that starts up to 2 minutes late, and a wall screen that polls in office hours. */
  officeMachines?: boolean;
  /** The share of projects with a screen that polls one query day and night. */
  pollers?: number;
}

function peopleOf(
  project: string,
  { seed, start, days, zones = ZONES, reloads = true, team, forced = 0, forcedTiles = 0 }: Fleet,
): Ask[] {
  const { chance, between, anySize, pick, some } = dice(`${seed} ${project}`);
  const [zone, slowness] = [pick(zones), anySize(0.5, 2)];
  const dashboard = (board: number) =>
    some(4, 10, (tile) => ({
      query: { kind: "WebStatsTableQuery", board, tile, ...(tile % 2 && { interval: "hour" }) },
      ms: slowness * anySize(300, 6000),
    }));
  const dashboards = some(1, 3, dashboard);
  const people = some(team ?? 1, team ?? 4, (person) => ({
    usualHour: between(8, 11.5) + (chance(0.3) ? 5 : 0),
    reliability: between(0.2, 0.95),
    glances: anySize(0.03, 0.4),
    favourite: team ? dashboards[0] : reloads ? pick(dashboards) : dashboard(10 + person),
  }));

  const asks: Ask[] = [];
  function open(user: number, at: number, tiles: { query: object; ms: number }[]) {
    const [page, isForced] = [`${project} ${asks.length}`, chance(forced)];
    for (const { query, ms } of tiles)
      asks.push({
        at: at + between(0, 1),
        project,
        query,
        ms: ms * anySize(0.8, 1.25),
        page,
        user,
        zone,
        forced: chance(forcedTiles) || isForced,
      });
  }
  function visit(user: number, at: number, favourite: (typeof dashboards)[number]) {
    open(user, at, favourite);
    for (let time = at; reloads && chance(0.55); ) {
      time += anySize(20, 3000);
      const oneOff = { query: { kind: "WebStatsTableQuery", filter: time }, ms: slowness * anySize(300, 6000) };
      open(user, time, chance(0.2) ? [oneOff] : chance(0.75) ? favourite : pick(dashboards));
    }
  }

  for (let day = -1; day <= days; day++) {
    const midnight = start + day * DAY - zone * 3600;
    const keenness = new Date((start + day * DAY) * 1000).getUTCDay() % 6 ? 1 : 0.1;
    for (const [user, { usualHour, reliability, glances, favourite }] of people.entries()) {
      if (chance(reliability * keenness))
        visit(user, midnight + (usualHour + between(-0.6, 0.6) + between(-0.6, 0.6)) * 3600, favourite);
      for (let tries = 0; reloads && tries < 4; tries++)
        if (chance(glances * keenness)) visit(user, midnight + between(8, 19) * 3600, favourite);
    }
  }
  return asks;
}

/** One query, again and again. */
export function machine(project: string, name: string, from: number, until: number, every: number, ms: number): Ask[] {
  return Array.from({ length: Math.ceil((until - from) / every) }, (_, count) => ({
    at: from + count * every,
    project,
    query: { kind: "WebOverviewQuery", name },
    user: -1,
    ms,
  }));
}

function officeMachinesOf(project: string, { seed, start, days }: Fleet): Ask[] {
  const { between, anySize, pick } = dice(`${seed} office of ${project}`);
  const report = machine(project, "report", start + between(0, DAY), start + days * DAY, DAY, anySize(1000, 10_000));
  const [opens, every, ms] = [between(0, DAY), pick([60, 300, 900]), anySize(500, 4000)];
  const workdays = Array.from({ length: days }, (_, day) => start + day * DAY).filter(
    (midnight) => new Date(midnight * 1000).getUTCDay() % 6,
  );
  return [
    ...report.map((ask) => ({ ...ask, at: ask.at + between(0, 120) })),
    ...workdays.flatMap((midnight) => {
      const from = midnight + opens + between(0, 1800);
      return machine(project, "wall", from, from + 9 * 3600, every, ms);
    }),
  ];
}

function machinesOf(project: string, fleet: Fleet): Ask[] {
  const { seed, start, days, dailyJob = false, pollers = 0.03 } = fleet;
  const { chance, between, anySize, pick } = dice(`${seed} machines of ${project}`);
  const end = start + days * DAY;
  return [
    ...(fleet.officeMachines ? officeMachinesOf(project, fleet) : []),
    ...(dailyJob ? machine(project, "export", start + between(0, DAY), end, DAY, anySize(1000, 10_000)) : []),
    ...(chance(pollers)
      ? machine(project, "screen", start + between(0, 60), end, pick([120, 300, 900]), anySize(500, 4000))
      : []),
  ];
}

export function inOrder(asks: Ask[]) {
  return asks.toSorted((a, b) => a.at - b.at);
}

export function fleetAsks(fleet: Fleet) {
  const projects = Array.from({ length: fleet.projects }, (_, index) => `${fleet.seed}-${index}`);
  const asks = projects.flatMap((project) => [...peopleOf(project, fleet), ...machinesOf(project, fleet)]);
  return inOrder(asks.filter(({ at }) => at >= fleet.start && at < fleet.start + fleet.days * DAY));
}
