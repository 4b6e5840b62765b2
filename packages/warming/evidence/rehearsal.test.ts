import { expect, test } from "vitest";
import { selectWhole } from "../../../test/support/demand.ts";
import type { Request } from "../../../test/support/habits.ts";
import { asLoggedVariants, asLogRows, fleetRequests } from "../../../test/support/habits.ts";
import { range } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { START } from "../../../test/support/world.ts";
import { epochSeconds } from "../../runtime/time.ts";
import { mendSettings } from "../../settings/settings.ts";
import { learn } from "../forecast/learn.ts";
import { modelCache } from "./cache-model.ts";
import { readRequests } from "./logged-requests.ts";
import type { Observer } from "./rehearsal.ts";
import { rehearse, selectModelled } from "./rehearsal.ts";

const world = await useWorld();
const FROM = epochSeconds(START) - 28 * 86_400;
const DEFAULTS = mendSettings({ WEB_ANALYTICS_WARMING_ENABLED: true, WEB_ANALYTICS_WARMING_HOLDOUT_SHARE: 0 }).settings;

function play(requests: Request[], hitsSeen: boolean, days: number, observer: Observer = {}, settings = {}) {
  const rehearsal = {
    log: asLoggedVariants(requests),
    hitsSeen,
    from: FROM + 14 * 86_400,
    until: FROM + days * 86_400,
    models: new Map(),
  };
  return rehearse(rehearsal, { ...DEFAULTS, ...settings }, observer);
}

test.each([true, false])("changing a log after some hour changes no warm before it (hits seen: %s)", (hitsSeen) => {
  const cut = FROM + 16.5 * 86_400;
  const requests = fleetRequests("past", 20, FROM, 18);
  const other = [
    ...requests.filter(({ time }) => time <= cut),
    ...fleetRequests("future", 30, FROM, 18).filter(({ time }) => time > cut),
  ];
  const [first, second] = [requests, other].map((log) => {
    const warms: [number, string][] = [];
    play(log, hitsSeen, 18, { onWarm: (time, { variant_id }) => warms.push([time, variant_id]) });
    return Object.groupBy(warms.sort(), ([time]) => (time <= cut ? "before" : "after"));
  });
  expect(first.before.length).toBeGreaterThan(100);
  expect(second.before).toEqual(first.before);
  expect(second.after).not.toEqual(first.after);
});

test("chances are calibrated: of the variants given a chance, about that share is asked for", () => {
  const edges = [0.01, 0.03, 0.07, 0.15, 0.3, 1];
  const bins = edges.map(() => ({ given: 0, asked: 0 }));
  play(fleetRequests("calibration", 250, FROM, 28), true, 28, {
    onJudged(time, { requests }, { chance }) {
      const bin = bins[edges.findIndex((edge) => chance <= edge)];
      bin.given += chance;
      bin.asked += Number(requests.some(([asked]) => asked > time && asked <= time + 3600));
    },
  });
  for (const { given, asked } of bins) {
    expect(asked).toBeGreaterThan(100);
    expect(Math.abs(Math.log(asked / given))).toBeLessThan(Math.log(1.3));
  }
});

test("with hits unseen, a daily visitor stays mostly warm for weeks, and an abandoned dashboard is let go within the lookback", () => {
  const daily = (project: string, days: number) =>
    range(days).map((day) => ({ time: FROM + day * 86_400 + 9.5 * 3600, project, query: {}, ms: 5000 }));
  const warms: Record<string, number[]> = { stays: [], leaves: [] };
  const requests = [...daily("stays", 56), ...daily("leaves", 20), ...fleetRequests("others", 8, FROM, 56)];
  play(requests, false, 56, { onWarm: (time, { project_id }) => warms[project_id]?.push(time) });
  const visits = daily("stays", 56).slice(14);
  const warm = visits.filter(({ time }) => warms.stays.some((at) => at <= time && time < at + 3600));
  expect(warm.length / visits.length).toBeGreaterThan(0.7);
  expect(warms.leaves.at(-1)).toBeLessThan(FROM + 34 * 86_400);
});

test("with under a day of history nothing is warmed", () => {
  const sample = [
    { project_id: "1", asked: [0, 3600, 7200], variants: [{ asked: [0, 3600, 7200], warmed: [], weight: 1 }] },
  ];
  expect(learn(sample, 20 * 3600, 3600, true).learnt).toBeNull();
});

test("the longer that results last, the more of the waiting a warm can save", () => {
  const requests = fleetRequests("fresh", 30, FROM, 21);
  const saved = [300, 3600, 6 * 3600].map((WEB_ANALYTICS_WARMING_FRESH_SECONDS) => {
    const [cold, ours] = [false, true].map((WEB_ANALYTICS_WARMING_ENABLED) =>
      play(requests, true, 21, {}, { WEB_ANALYTICS_WARMING_ENABLED, WEB_ANALYTICS_WARMING_FRESH_SECONDS }),
    );
    return 1 - ours.waiting_ms / cold.waiting_ms;
  });
  expect(saved).toEqual(saved.toSorted((a, b) => a - b));
  expect(saved[2]).toBeGreaterThan(0.3);
});

test("the modelled cut and histories are those that ClickHouse gives", async () => {
  const from = epochSeconds(world.time) - 14 * 86_400;
  await world.addLog(asLogRows(fleetRequests("twin", 12, from, 14)));
  const settings = await world.set({
    WEB_ANALYTICS_WARMING_MAX_SHAPES: 40,
    WEB_ANALYTICS_WARMING_MAX_SHAPES_PER_PROJECT: 5,
    WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT: 3,
  });
  const { variants } = await readRequests(await world.reader(), [from, epochSeconds(world.time)], false);
  // A cache that keeps nothing, since this log has every request computed.
  const cache = modelCache(variants, 0, true, 0);
  cache.advance(epochSeconds(world.time));
  const modelled = [...selectModelled(cache.projects, settings)].flatMap(([{ asked }, kept]) =>
    kept.map(({ variant, demand, history, is_top }) => [variant.logged.variant_id, { asked, demand, history, is_top }]),
  );
  const real = (await selectWhole(world)).projects.flatMap(({ asked, shapes }) =>
    shapes.flatMap((shape) =>
      shape.variants.map(({ variant_id, demand, history }, place) => [
        variant_id,
        { asked, demand, history, is_top: !place },
      ]),
    ),
  );
  expect(real.length).toBeGreaterThanOrEqual(40);
  expect(Object.fromEntries(modelled)).toEqual(Object.fromEntries(real));
});
