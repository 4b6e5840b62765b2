// A made-up fleet whose habits are known: offices in several time zones, and all that makes a real log untidy.
import type { LogRow } from "../../packages/hosts/local/clickhouse-tables.ts";
import { stableFraction } from "../../packages/runtime/hash.ts";
import { range, seeded } from "./random.ts";

export interface Request {
  /** Epoch seconds. */
  time: number;
  project: string;
  query: object;
  ms: number;
}

const ZONES = [-8, -5, 0, 1, 5.5, 9];

/** Hours from UTC, for a project of `fleetRequests`. It is that project's first draw. */
export const zoneOf = (seed: number | string, project: string) => seeded(`${seed} ${project.slice(1)}`).pick(ZONES);

/** Without the bots and the pollers. */
export const isOfPeople = ({ query }: Request) => query.kind === "WebStatsTableQuery";

/** Every request, hits included, of `projects` projects in the `days` from `start` (epoch seconds) on. */
export function fleetRequests(seed: number | string, projects: number, start: number, days: number): Request[] {
  const requests = range(projects).flatMap((n) => {
    const random = seeded(`${seed} ${n}`);
    const between = (low: number, high: number) => low * (high / low) ** random.next();
    const bell = () => random.next() + random.next() + random.next() - 1.5;
    const [project, zone] = [`p${n}`, random.pick(ZONES)];
    const made: Request[] = [];
    const ask = (time: number, query: object, ms: number) =>
      made.push({ time: Math.floor(time), project, query, ms: Math.ceil(ms * between(0.8, 1.25)) });
    // Three in ten are abandoned at some point, or not yet made.
    const lifetime = () =>
      random.chance(0.7) ? [-1, days + 1] : random.chance(0.5) ? [-1, random.int(days)] : [random.int(days), days + 1];

    const dashboards = range(1 + random.int(4)).map((board) => ({
      board,
      ttl: lifetime(),
      // A fifth ask for "the week up to today" by its date, which is a new variant each day.
      rolling: random.chance(0.2),
      tiles: range(1 + random.int(5)).map(() => between(300, 12_000)),
    }));
    const people = range(1 + Math.floor(4 * random.next() ** 2)).map(() => ({
      habit: random.pick(["daily", "weekly", "now and then", "now and then"]),
      hour: 8 + 9 * random.next() ** 2,
      punctuality: between(0.3, 3),
      weekday: 1 + Math.floor(5 * random.next() ** 2),
      visitsADay: between(0.1, 2),
      favourite: random.pick(dashboards),
    }));
    const bot = random.chance(0.1) && {
      every: random.pick([3, 6, 24]),
      at: 3 * random.next(),
      ms: between(1000, 20_000),
    };
    const polls = random.chance(0.05);

    for (let day = -1; day <= days; day++) {
      const date = Math.floor(start / 86_400) + day;
      const [midnight, weekday] = [date * 86_400 - zone * 3600, (date + 4) % 7];
      const works = weekday % 6 > 0;
      for (const person of people) {
        const regular = person.habit === "daily" ? works : person.habit === "weekly" && weekday === person.weekday;
        const visits = [
          ...(regular && random.chance(0.85) ? [person.hour + person.punctuality * bell()] : []),
          ...range(4)
            .filter(() =>
              random.chance((person.visitsADay / 4) * (works ? 1 : 0.1) * (person.habit === "now and then" ? 1 : 0.2)),
            )
            .map(() => 13 + 4 * bell()),
        ];
        for (const hour of visits) {
          // A visit goes on for a while, now and then coming back after a break.
          for (
            let time = midnight + hour * 3600, more = true;
            more;
            time += between(60, 7200), more = random.chance(0.4)
          ) {
            const { board, ttl, rolling, tiles } = random.chance(0.7) ? person.favourite : random.pick(dashboards);
            if (day < ttl[0] || day > ttl[1]) continue;
            const dateRange = rolling
              ? { date_to: date }
              : { date_from: random.chance(0.85) ? "-7d" : random.pick(["-30d", "-90d"]) };
            for (const [tile, ms] of tiles.entries())
              ask(time + tile, { kind: "WebStatsTableQuery", board, tile, dateRange }, ms);
            if (random.chance(0.5))
              ask(time + 30, { kind: "WebStatsTableQuery", filter: random.int(1e9) }, between(300, 12_000));
          }
        }
      }
      for (let hour = bot ? bot.at : 24; hour < 24; hour += bot.every)
        ask(midnight + hour * 3600, { kind: "WebExportQuery" }, bot.ms);
      for (let minute = 0; polls && minute < 1440; minute += 10)
        ask(midnight + minute * 60, { kind: "WebLiveQuery" }, 20);
    }
    return made;
  });
  return requests.filter(({ time }) => time >= start && time < start + days * 86_400).sort((a, b) => a.time - b.time);
}

export const asLogRows = (requests: Request[]) =>
  requests.map(
    ({ time, project, query, ms }, n): LogRow => ({
      id: `q${n}`,
      time: time * 1000,
      comment: JSON.stringify({ team_id: project, query }),
      ms,
    }),
  );

/** The requests as a replay takes them, with no ClickHouse between. */
export const asLoggedVariants = (requests: Request[], ttl = 3600) =>
  [...Map.groupBy(requests, ({ project, query }) => project + JSON.stringify(query))].map(([variant_id, some]) => ({
    project_id: some[0].project,
    shape_id: JSON.stringify({ ...some[0].query, dateRange: undefined }),
    variant_id,
    ttl,
    draw: stableFraction(variant_id),
    query: JSON.stringify(some[0].query),
    hides: 0,
    dated_on: 0,
    requests: some.map(({ time, ms }) => ({ time, ms, wasComputed: true, isForced: false })),
  }));

/** The milliseconds of a replay's misses from a time on. */
export const waitedFrom = (
  log: ReturnType<typeof asLoggedVariants>,
  { waited }: { waited: Float64Array },
  from: number,
) =>
  log
    .flatMap(({ requests }) => requests)
    .reduce((sum, { time }, place) => (time >= from ? sum + waited[place] : sum), 0);
