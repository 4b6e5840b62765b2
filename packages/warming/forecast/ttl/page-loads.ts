/** A project's queries that start within this many seconds are one page load. */
export const PAGE_LOAD_SECONDS = 5;

/** Groups one project's queries. `start` is in epoch seconds. */
export function pageLoadsOf<Query extends { start: number }>(queries: Query[]): Query[][] {
  const loads: Query[][] = [];
  let openedAt = -Infinity;
  for (const query of queries.toSorted((a, b) => a.start - b.start)) {
    if (query.start - openedAt > PAGE_LOAD_SECONDS) {
      loads.push([]);
      openedAt = query.start;
    }
    loads.at(-1)?.push(query);
  }
  return loads;
}
