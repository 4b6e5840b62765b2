// The simulation's tenants, and their selection with its forecast, which all seeds share.
import sql, { raw } from "sql-template-tag";
import { DAY, HOUR, MINUTE, SECOND } from "../../../packages/runtime/time.ts";
import { START } from "../../support/clock.ts";
import { select } from "../../support/demand.ts";
import { range, seeded } from "../../support/random.ts";
import type { World } from "../../support/world.ts";

export const HEALTHY = ["h0", "h1", "h2", "h3"];
/** Each seed gives these a trouble, or none. They ask most regularly, so their warms go first. */
export const TROUBLED = ["t0", "t1", "t2", "t3", "t4"];
export const COSTLY = "costly";

const random = seeded("the passes' fleet");
/** Every query of every project, and how long it takes. */
export const QUERIES = [...HEALTHY, ...TROUBLED, COSTLY].flatMap((project) =>
  range(project === COSTLY ? 12 : 2 + random.int(TROUBLED.includes(project) ? 6 : 4)).map((n) => ({
    project,
    n,
    ms: project === COSTLY ? 9 * SECOND : 300 + random.int(900),
  })),
);

/** Three days before the start and one after: each query in most hours, early in the hour. */
function addLog(world: World) {
  const draws = seeded("the passes' log");
  return world.addLog(
    ...QUERIES.flatMap(({ project, n, ms }) =>
      range(96)
        .filter(() => draws.chance(HEALTHY.includes(project) ? 0.6 : 0.9))
        .map((hour) => Number(START) - 3 * DAY + hour * HOUR + 10 * MINUTE)
        .map((at) => world.runs(project, { kind: "WebQ", n }, 1, { at, ms })),
    ),
  );
}

/** Gives a way to put the present selection back after a reset, with the demand store that requests are planned from. */
async function keepDemand(world: World) {
  const putSelectionBack = await world.keepSelection();
  const tables = await Array.fromAsync(["demand_days", "demand_texts", "demand_slices", "forecasts"], async (name) => {
    const [{ rows }] = await world.rows(sql`select json_agg(kept)::text as rows from ${raw(name)} kept`);
    return { table: raw(name), rows };
  });
  return async () => {
    await putSelectionBack();
    for (const { table, rows } of tables)
      await world.db.run(sql`insert into ${table} select * from json_populate_recordset(null::${table}, ${rows})`);
  };
}

/** Each puts back the first selection that was made under its TTL. */
const selections = new Map<number | null, () => Promise<void>>();

/** The log is loaded only if it `isRead`, since loading and reading it are most of a seed's time. */
export async function loadFleet(world: World, ttl: number | null, isRead: boolean) {
  await world.set({ WEB_ANALYTICS_WARMING_SELECTION_TTL_SECONDS: 604_800, WEB_ANALYTICS_WARMING_FRESH_SECONDS: ttl });
  if (isRead || !selections.has(ttl)) await addLog(world);
  if (selections.has(ttl)) await selections.get(ttl)();
  else {
    await select(world);
    selections.set(ttl, await keepDemand(world));
  }
  world.isClickHouseDown = !isRead;
}
