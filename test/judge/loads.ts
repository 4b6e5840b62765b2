// A fleet whose data is loaded at times that nobody can foresee, and the job that a team would run after each load.
import type { Warm } from "./cache.ts";
import { dice } from "./dice.ts";
import { type Ask, DAY, inOrder } from "./fleet.ts";

export interface Load {
  at: number;
  project: string;
}

/** Each project has its own pace, from three loads a day to one in two days, and each gap is half to one and a half times that. */
export function loadsOf(asks: Ask[], from: number, until: number): Load[] {
  const loads: Load[] = [];
  for (const project of new Set(asks.map((ask) => ask.project))) {
    const { between, anySize } = dice(`loads ${project}`);
    const gap = anySize(DAY / 3, 2 * DAY);
    for (let at = from + between(0, gap); at < until; at += gap * between(0.5, 1.5))
      loads.push({ at: Math.floor(at), project });
  }
  return inOrder(loads);
}

/** A second after each load, it recomputes the project's queries that were asked for at least so often in the last week. */
export function cronAfterLoads(asks: Ask[], loads: Load[], leastRequests: number): Warm[] {
  const byProject = Map.groupBy(asks, ({ project }) => project);
  return loads.flatMap(({ at, project }) => {
    const lastWeek = byProject.get(project).filter((ask) => ask.at < at && ask.at >= at - 7 * DAY);
    const queries = [...Map.groupBy(lastWeek, ({ query }) => JSON.stringify(query)).values()];
    return queries
      .filter(({ length }) => length >= leastRequests)
      .map(([{ query }]) => ({ at: at + 1, project, query }));
  });
}
