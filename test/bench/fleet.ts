import { deepStrictEqual, equal } from "node:assert";
import sql from "sql-template-tag";
import { epochSeconds, HOUR } from "../../packages/runtime/time.ts";
import { manualPass, readPasses } from "../../packages/warming/passes/passes.ts";
import { connectWarmPlanner, planPass } from "../../packages/warming/passes/warm-planner.ts";
import { HOURLY, startApplication } from "../support/application.ts";
import { selectionScans } from "../support/demand.ts";
import { range } from "../support/random.ts";
import type { World } from "../support/world.ts";
import { peakMemory, row, timed } from "./measure.ts";

const SHAPES = 400_000;

/** Each shape was asked for once, 1 to 13 days ago. One in ten was again a day later, and one in fifty 55 minutes
 * ago, which is too early to outlast any next pass. */
async function addShapes(world: World, shapes: number) {
  const now = epochSeconds(world.time);
  for (const part of range(8)) {
    await world.clickhouse(`
      INSERT INTO query_log (type, event_time, query_kind, is_initial_query, query_id, query_duration_ms, log_comment)
      WITH ${now} - 90000 - cityHash64(number) % ${12 * 86_400} AS first
      SELECT 'QueryFinish', time, 'Select', 1, toString(number), 1000, concat('{"team_id":', toString(1 + number % ${shapes * 0.06}),
        ',"query":{"kind":"WebQ","filter":"', arrayStringConcat(arrayMap(n -> hex(sipHash128(number, n)), range(27))), '"}}')
      FROM numbers(${(part * shapes) / 8}, ${shapes / 8})
      ARRAY JOIN arrayConcat([first], if(number % 10 = 0, [first + 86400], []), if(number % 50 = 0, [${now} - 3300], [])) AS time`);
  }
  await world.set({
    WEB_ANALYTICS_WARMING_ENABLED: true,
    WEB_ANALYTICS_WARMING_MAX_SHAPES: SHAPES,
    WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT: 1,
  });
}

/** The handlers' clock is the real one, so a pass is given the next hour, in which it cannot end early. */
async function planPassApart(world: World) {
  await world.db.run(sql`truncate warm_passes cascade`);
  const { ms, result } = await timed(() => peakMemory(world, "warm-planner", { time: new Date(Date.now() + HOUR) }));
  return { ms, megabytes: result };
}

export async function fleet(world: World) {
  async function select(shapes: number) {
    await world.reset();
    world.time = new Date();
    world.configure({ WARM_URL: "http://127.0.0.1/{project_id}", WARM_TOKEN: "unused" });
    await addShapes(world, shapes);
    return timed(() => peakMemory(world, "selector", {}));
  }
  // The large one first: it needs nearly all of the embedded engine's memory, and that in one piece.
  const selector = await select(SHAPES);
  const forecast = await planPassApart(world);
  await world.set({ ...HOURLY, WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 1_000_000 });
  const hourly = await planPassApart(world);

  const [{ stored, checksum }] = await world.rows(sql`
    select count(*)::int as stored, sum(('x' || left(md5(query), 8))::bit(32)::bigint)::text as checksum from warms`);
  const logged = await world.clickhouse(`
    SELECT count(), sum(reinterpretAsUInt32(reverse(left(digest, 4)))) FROM (SELECT DISTINCT MD5(JSONExtractRaw(log_comment, 'query')) AS digest FROM query_log)`);
  deepStrictEqual(`${stored}\t${checksum}`, logged);
  equal(selectionScans(world), 1);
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

/** Two answers of 50 MB at once. */
export async function answers(world: World) {
  const application = await startApplication(world);
  const body = JSON.stringify({ results: range(500_000).map((n) => String(n).padEnd(97, "x")) });
  application.misbehave = () => new Response(body);
  world.time = new Date();
  world.configure(application.env);
  await world.addLog(...range(2).map((n) => world.runs(1, { kind: "WebQ", n }, 2)));
  await world.set(HOURLY);
  await planPass(connectWarmPlanner(world.host), manualPass(world.time, true), () => 900_000);
  const Records = (await world.stack.queues.held("warm")).map((message) => ({
    ...message,
    messageId: "m",
    attributes: { ApproximateReceiveCount: "1" },
  }));
  const megabytes = await peakMemory(world, "warmer", { Records });
  equal((await readPasses(world.db, world.time, { limit: 1 }))[0].warmed, 2);
  return [row("fleet: warmer", "MB", megabytes, 512, 1, "two answers of 50 MB at once")];
}
