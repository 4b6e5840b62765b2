// Every request of a made-up fleet with few habits: nobody has a usual hour, interest comes in bursts, and dashboards are abandoned.
import { dice } from "./dice.ts";
import { type Ask, DAY, type Fleet, inOrder } from "./fleet.ts";

export type IrregularFleet = Pick<Fleet, "seed" | "projects" | "start" | "days">;

const HOUR = 3600;
/** A burst, such as a launch or an incident, multiplies a project's visits by this. One starts about every three weeks. */
const BURST = 6;

/** How likely a visit is, where the daytime of a weekday is 1. */
function keenness(localTime: number): number {
  const date = new Date(localTime * 1000);
  const isDaytime = date.getUTCHours() >= 8 && date.getUTCHours() < 22;
  const isWeekday = date.getUTCDay() % 6 !== 0;
  return (isDaytime ? 1 : 0.15) * (isWeekday ? 1 : 0.5);
}

function asksOf(project: string, { seed, start, days }: IrregularFleet): Ask[] {
  const { chance, between, anySize, pick, some } = dice(`${seed} irregular ${project}`);
  const [zone, slowness] = [pick([-8, -5, -5, 0, 1, 1, 5.5, 9]), anySize(0.5, 2)];
  /** From about one visit a week to five a day, outside bursts. */
  const visitsPerHour = anySize(0.01, 0.4);
  let boardsMade = 0;
  function newDashboard() {
    const board = boardsMade++;
    return some(4, 10, (tile) => ({
      query: { kind: "WebStatsTableQuery", board, tile },
      ms: slowness * anySize(300, 6000),
    }));
  }
  const dashboards = some(2, 6, newDashboard);

  const asks: Ask[] = [];
  function open(at: number) {
    // The first dashboards of the list are the most used. A filter makes each tile a query that nobody asks for again.
    const tiles = dashboards[Math.floor(dashboards.length * between(0, 1) ** 2)];
    const filter = chance(0.15) && { filter: at };
    const page = `${project} ${asks.length}`;
    for (const { query, ms } of tiles)
      asks.push({
        at: at + between(0, 1),
        project,
        query: { ...query, ...filter },
        ms: ms * anySize(0.8, 1.25),
        page,
        zone,
      });
  }
  function visit(at: number) {
    open(at);
    for (let time = at; chance(0.55); ) {
      time += anySize(20, 3000);
      open(time);
    }
  }

  let burstEnds = -Infinity;
  for (let hour = start; hour < start + days * DAY; hour += HOUR) {
    if (chance(HOUR / (21 * DAY))) burstEnds = hour + anySize(4 * HOUR, 3 * DAY);
    if (chance(HOUR / (14 * DAY))) dashboards[Math.floor(between(0, dashboards.length))] = newDashboard();
    const visits = visitsPerHour * keenness(hour + zone * HOUR) * (hour < burstEnds ? BURST : 1);
    for (let quarter = 0; quarter < 4; quarter++) if (chance(visits / 4)) visit(hour + between(0, HOUR));
  }
  return asks;
}

export function irregularAsks(fleet: IrregularFleet): Ask[] {
  const projects = Array.from({ length: fleet.projects }, (_, index) => `${fleet.seed}-${index}`);
  const asks = projects.flatMap((project) => asksOf(project, fleet));
  return inOrder(asks.filter(({ at }) => at < fleet.start + fleet.days * DAY));
}
