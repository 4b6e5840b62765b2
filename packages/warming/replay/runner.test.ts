import { expect, test } from "vitest";
import { simulate } from "../../../test/judge/cache.ts";
import { fleetAsks } from "../../../test/judge/fleet.ts";
import { FIRST_DAY, DEFAULT_SETTINGS as settings, traceOf } from "../../../test/support/judged.ts";
import { findCache } from "./find-cache.ts";
import { runBaseline, scoreTtls } from "./policies.ts";
import { replayOf } from "./replay.ts";
import { startRunner } from "./runner.ts";
import { groupIntoLoads } from "./waiting.ts";

test("trials in threads give the same figures and warms as trials in turn", { tags: "slow" }, async () => {
  const asks = fleetAsks({ seed: "threads", projects: 3, start: FIRST_DAY, days: 6 });
  const trace = traceOf(simulate(asks, { ttl: 3600 }).log, 6);
  const replay = replayOf(trace, findCache(trace, settings), settings);
  const setup = { replay, settings, loads: groupIntoLoads(replay.log, replay.from) };
  async function onThreads(threads: number) {
    await using runner = startRunner(setup, () => {}, threads);
    const baseline = runBaseline(runner);
    return { ttls: await scoreTtls(runner, baseline), inForce: await baseline.inForce };
  }
  const inTurn = await onThreads(1);
  expect(inTurn.inForce.sent.length).toBeGreaterThan(0);
  expect(await onThreads(2)).toEqual(inTurn);
});
