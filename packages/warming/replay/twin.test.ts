// A replay keeps its own histories in memory, request by request. They must be those that a stage gets from its store.
import { expect, onTestFinished, test } from "vitest";
import { startApplication } from "../../../test/support/application.ts";
import { selectWhole } from "../../../test/support/demand.ts";
import { asLogRows, fleetRequests } from "../../../test/support/habits.ts";
import { range } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { epochSeconds } from "../../runtime/time.ts";
import { learn } from "../forecast/learn.ts";
import { readTtls } from "../forecast/ttl/ttls.ts";
import { readTrace } from "../ingest/trace.ts";
import { coverageOfLog } from "../select/read-coverage.ts";
import { modelCache } from "./cache-model.ts";
import { leftOutByLimits } from "./left-out.ts";
import { replayOf } from "./replay.ts";
import { sampleModelled, selectModelled } from "./simulate.ts";

const world = await useWorld();

test("the modelled cut, histories and forecast are those that a stage has, with hits and warms in the log", async () => {
  const [from, now] = [epochSeconds(world.time) - 14 * 86_400, epochSeconds(world.time)];
  const oneOffs = range(900).map((n) => ({
    time: from + n * 1000,
    project: "p0",
    query: { kind: "WebQ", n },
    ms: 900,
  }));
  const requests = [...fleetRequests("twin", 12, from, 14), ...oneOffs].sort((a, b) => a.time - b.time);
  for (const request of requests) request.ms = 500 + JSON.stringify(request.query).length;
  const settings = await world.set({
    WEB_ANALYTICS_WARMING_MAX_SHAPES: 40,
    WEB_ANALYTICS_WARMING_MAX_SHAPES_PER_PROJECT: 5,
    WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT: 3,
    WEB_ANALYTICS_WARMING_FRESH_SECONDS: 3600,
  });
  await world.addLog(asLogRows(requests));
  const reader = await world.reader();
  const ttls = await readTtls(world.db, reader.profile, settings);
  const trace = await readTrace(reader, [from, now], { keepsTexts: true });
  const { log: variants } = replayOf(trace, { ttls, isWhole: true, unkeptMs: 0 }, settings, "seen");

  const { left_out, rare_variants_share } = await leftOutByLimits(trace, settings);
  const coverage = await coverageOfLog(reader, settings, world.time);
  expect(left_out.filter(({ shapes }) => shapes > 0).length).toBeGreaterThan(1);
  expect(coverage.left_out).toEqual(
    expect.arrayContaining(left_out.map((one) => ({ ...one, demand_share: expect.closeTo(one.demand_share, 6) }))),
  );
  expect(rare_variants_share).toBeCloseTo(coverage.rare_variants_share, 6);

  // The same requests and warms go to the model, and to an application that logs what its own cache does.
  const application = await startApplication(world);
  onTestFinished(application.close);
  Object.assign(application, { logsHits: true, logsAtOnce: false });
  const cache = modelCache(variants, true);
  const modelledOf = (project: string, query: object) =>
    cache.projects
      .find(({ project_id }) => project_id === project)
      .variants.find(({ logged }) => logged.query === JSON.stringify(query));
  for (const [index, { project, query, time, ms }] of requests.entries()) {
    await application.ask(project, query, { at: time * 1000, ms });
    const variant = modelledOf(project, query);
    // Passes warm a variant once an hour at most.
    if (index % 5 || requests[index + 1]?.time === time || variant.history.warmed.at(-1) > time - 3600) continue;
    cache.advance(time);
    cache.warm(variant, time);
    application.cache.set(project + JSON.stringify(query), { expires: (time + 3600) * 1000 });
    application.unwritten.push(...world.runs(project, query, 1, { at: time * 1000, ms, request_name: "forerunner" }));
  }
  cache.advance(now);
  await world.clickhouse("TRUNCATE TABLE query_log");
  await application.flush();

  const modelled = selectModelled(cache.projects, settings, from).flatMap(({ asked, variants }) =>
    variants.map(({ variant_id, demand, history, is_top }) => [variant_id, { asked, demand, history, is_top }]),
  );
  const { projects, model } = await selectWhole(world);
  const real = projects.flatMap(({ asked, shapes }) =>
    shapes.flatMap((shape) =>
      shape.variants.map(({ variant_id, demand, history }, place) => [
        variant_id,
        { asked, demand, history, is_top: !place },
      ]),
    ),
  );
  // Each of these rules must have had something to do, or its two forms would agree by doing nothing.
  const shapes = projects.flatMap((project) => project.shapes);
  expect(shapes).toHaveLength(40);
  expect(Math.max(...projects.map((project) => project.shapes.length))).toBe(5);
  expect(shapes.filter(({ variants }) => variants.length > 1)).not.toEqual([]);
  expect(real.filter(([, { history }]) => history.warmed.length)).not.toEqual([]);
  expect(model.hits_seen).toBe(true);
  expect(Object.fromEntries(modelled)).toEqual(Object.fromEntries(real));
  const { weights } = learn({ sample: sampleModelled(cache.projects), hitsSeen: true }, now, 3600).learnt;
  expect(model.learnt.weights).toEqual(weights.map((weight) => expect.closeTo(weight, 6)));
});
