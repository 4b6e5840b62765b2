import { deepStrictEqual, equal } from "node:assert";
import sql from "sql-template-tag";
import { listen } from "../../packages/hosts/local/front.ts";
import { epochSeconds, MINUTE } from "../../packages/runtime/time.ts";
import { readPasses } from "../../packages/warming/payoff/totals.ts";
import { HOURLY } from "../support/application.ts";
import { haveWarmed, selectionScans } from "../support/demand.ts";
import { range } from "../support/random.ts";
import type { World } from "../support/world.ts";
import { peakMemory, row, timed } from "./measure.ts";
import { asEvent } from "./pass.ts";

const SHAPES = 400_000;

/** Each shape was asked for once, 1 to 55 days ago. One in ten was again a day later, and one in fifty 5.5 hours
 * ago, so that its result, which lasts 6 hours, expires before the next pass. */
async function addShapes(world: World, shapes: number) {
  const now = epochSeconds(world.time);
  for (const part of range(8)) {
    await world.clickhouse(`
      INSERT INTO query_log (type, event_time, query_kind, is_initial_query, query_id, query_duration_ms, log_comment)
      WITH ${now} - 111600 - cityHash64(number) % ${54 * 86_400} AS first
      SELECT 'QueryFinish', time, 'Select', 1, toString(number), 1000, concat('{"team_id":', toString(1 + number % ${shapes * 0.06}),
        ',"query":{"kind":"WebQ","filter":"', arrayStringConcat(arrayMap(n -> hex(sipHash128(number, n)), range(27))), '"}}')
      FROM numbers(${(part * shapes) / 8}, ${shapes / 8})
      ARRAY JOIN arrayConcat([first], if(number % 10 = 0, [first + 86400], []), if(number % 50 = 0, [${now} - 19800], [])) AS time`);
  }
  await world.set({
    WEB_ANALYTICS_WARMING_ENABLED: true,
    WEB_ANALYTICS_WARMING_MAX_SHAPES: SHAPES,
    WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT: 1,
  });
  await haveWarmed(world);
}

async function planPassApart(world: World) {
  await world.db.run(sql`truncate warm_passes, warm_variants cascade`);
  const { ms, result } = await timed(() => peakMemory(world, "warm-planner", {}));
  return { ms, megabytes: result };
}

export async function fleet(world: World) {
  const application = await listen(() => Response.json({ is_cached: false }));
  async function select(shapes: number) {
    await world.reset();
    world.configure({ WARM_URL: `${application.url}/{project_id}`, WARM_TOKEN: "unused" });
    await addShapes(world, shapes);
    return timed(() => peakMemory(world, "selector", {}));
  }
  // The large one first: it needs nearly all of the embedded engine's memory, and that in one piece.
  const selector = await select(SHAPES);
  const forecast = await planPassApart(world);
  await world.set({
    ...HOURLY,
    // At MIN_CHANCE 0 there is no memory, and a new selection is made. This lookback gives it the same shapes.
    WEB_ANALYTICS_WARMING_DAYS: 56,
    WEB_ANALYTICS_WARMING_FRESH_SECONDS: null,
    WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 1_000_000,
  });
  await peakMemory(world, "selector", {});
  const hourly = await planPassApart(world);

  const [{ stored, checksum }] = await world.rows(sql`
    select count(*)::int as stored, sum(('x' || left(md5(query), 8))::bit(32)::bigint)::text as checksum from warms`);
  const logged = await world.clickhouse(`
    SELECT count(), sum(reinterpretAsUInt32(reverse(left(digest, 4)))) FROM (SELECT DISTINCT MD5(JSONExtractRaw(log_comment, 'query')) AS digest FROM query_log)`);
  deepStrictEqual(`${stored}\t${checksum}`, logged);
  equal(selectionScans(world), 2);
  world.advance(2 * MINUTE);
  const sender = await timed(() => peakMemory(world, "warmer", asEvent("{}")));
  equal((await readPasses(world.db, world.time, { limit: 1 }))[0].warmed, SHAPES);
  await select(SHAPES / 10);
  const small = await planPassApart(world);

  return [
    row(
      "fleet: selector",
      "MB",
      selector.result,
      512,
      1,
      `${SHAPES} shapes of 891 bytes, in ${Math.round(selector.ms / 1000)} s`,
    ),
    row(
      "fleet: warm planner",
      "MB",
      Math.max(forecast.megabytes, hourly.megabytes),
      512,
      1,
      `${Math.round(forecast.megabytes)} MB under the forecast`,
    ),
    row(
      "fleet: sender",
      "MB",
      sender.result,
      512,
      1,
      `all due, answered at once, in ${Math.round(sender.ms / 1000)} s`,
    ),
    row(
      "fleet: planning a pass",
      "ms",
      forecast.ms,
      60_000,
      1,
      `${(forecast.ms / small.ms).toFixed(1)} times the ${Math.round(small.ms)} ms of a tenth as many`,
    ),
    row(
      "fleet: planning an hourly pass",
      "ms",
      hourly.ms,
      60_000,
      1,
      "every shape is due and fits the budget; whole in Postgres by checksum",
    ),
  ];
}
