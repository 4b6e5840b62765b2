import { expect, test } from "vitest";
import { START } from "../../../test/support/clock.ts";
import type { Request } from "../../../test/support/habits.ts";
import { asLoggedVariants, fleetRequests, isOfPeople, waitedFrom, zoneOf } from "../../../test/support/habits.ts";
import { range } from "../../../test/support/random.ts";
import { epochSeconds } from "../../runtime/time.ts";
import { fixSettings } from "../../settings/settings.ts";
import { learn } from "../forecast/learn.ts";
import type { Simulating } from "./simulate.ts";
import { simulate as replayOver } from "./simulate.ts";

const FROM = epochSeconds(START) - 28 * 86_400;
const DEFAULTS = fixSettings({ WEB_ANALYTICS_WARMING_ENABLED: true }).settings;

function simulate(
  requests: Request[],
  hitsSeen: boolean,
  days: number,
  observer: Simulating = {},
  settings = {},
  ttl = 3600,
) {
  const replay = {
    log: asLoggedVariants(requests, ttl),
    ttl,
    hitsSeen,
    from: FROM + 14 * 86_400,
    until: FROM + days * 86_400,
    share: 1,
  };
  return replayOver(replay, { ...DEFAULTS, ...settings }, { forecastsReads: true, ...observer });
}

test.each([true, false])(
  "changing a log after some hour changes no warm before it (hits seen: %s)",
  async (hitsSeen) => {
    const cut = FROM + 16.5 * 86_400;
    const requests = fleetRequests("past", 20, FROM, 18);
    const other = [
      ...requests.filter(({ time }) => time <= cut),
      ...fleetRequests("future", 30, FROM, 18).filter(({ time }) => time > cut),
    ];
    const [first, second] = await Array.fromAsync([requests, other], async (log) => {
      const warms: [number, string][] = [];
      await simulate(log, hitsSeen, 18, {
        learnEvery: 86_400,
        forecastsReads: false,
        onWarm: (time, { variant_id }) => warms.push([time, variant_id]),
      });
      return Object.groupBy(warms.sort(), ([time]) => (time <= cut ? "before" : "after"));
    });
    expect(first.before.length).toBeGreaterThan(100);
    expect(second.before).toEqual(first.before);
    expect(second.after).not.toEqual(first.after);
  },
);

/** For the chances up to each of `edges`: how many requests they foretold in all, and how many came. */
async function calibration(projects: number, days: number, edges: number[]) {
  const bins = edges.map(() => ({ given: 0, asked: 0 }));
  await simulate(fleetRequests("calibration", projects, FROM, days), true, days, {
    forecastsReads: false,
    onJudged(time, { requests }, { chance }) {
      const bin = bins[edges.findIndex((edge) => chance <= edge)];
      bin.given += chance;
      bin.asked += Number(requests.some(({ time: asked }) => asked > time && asked <= time + 3600));
    },
  });
  return bins;
}

function expectCalibrated(bins: { given: number; asked: number }[]) {
  for (const { given, asked } of bins) {
    expect(asked).toBeGreaterThan(100);
    expect(Math.abs(Math.log(asked / given))).toBeLessThan(Math.log(1.3));
  }
}

test("of the variants given a low or a high chance, about that share is asked for", async () => {
  expectCalibrated(await calibration(100, 16, [0.07, 1]));
});

test("chances are calibrated in each of six bands", { tags: "study" }, async () => {
  expectCalibrated(await calibration(250, 21, [0.01, 0.03, 0.07, 0.15, 0.3, 1]));
});

test("with hits unseen, a daily visitor stays warm for longer than the lookback", async () => {
  const daily = range(35).map((day) => ({
    time: FROM + day * 86_400 + 9.5 * 3600,
    project: "daily",
    query: {},
    ms: 5000,
  }));
  const warms: number[] = [];
  await simulate([...daily, ...fleetRequests("others", 8, FROM, 35)], false, 35, {
    learnEvery: 3 * 86_400,
    forecastsReads: false,
    onWarm: (time, { project_id }) => project_id === "daily" && warms.push(time),
  });
  expect(daily.slice(14).filter(({ time }) => !warms.some((at) => at <= time && time < at + 3600))).toEqual([]);
});

test("with under a day of history nothing is warmed", () => {
  const sample = [{ asked: [0, 3600, 7200], variants: [{ asked: [0, 3600, 7200], warmed: [], weight: 1 }] }];
  expect(learn({ sample, hitsSeen: true }, 20 * 3600, 3600).learnt).toBeNull();
});

test("the longer that results last, the more a warm can save; long-lived ones are warmed by day, just in time", async () => {
  const requests = fleetRequests("fresh", 30, FROM, 19).filter(isOfPeople);
  const simulated = await Array.fromAsync([300, 3600, 6 * 3600], async (ttl) => {
    const hours: number[] = [];
    let forecastReads = 0;
    const onWarm = (time, { project_id }, { read_chance }) => {
      hours.push((time / 3600 + zoneOf("fresh", project_id)) % 24);
      forecastReads += read_chance;
    };
    const cold = await simulate(requests, true, 19, {}, { WARMING_ENABLED: false }, ttl);
    const ours = await simulate(requests, true, 19, { onWarm, learnEvery: 86_400 }, {}, ttl);
    const night = hours.filter((hour) => hour >= 22 || hour < 6).length / hours.length;
    const [before, after] = [cold, ours].map((simulated) =>
      waitedFrom(asLoggedVariants(requests), simulated, FROM + 14 * 86_400),
    );
    return { saved: 1 - after / before, night, forecastOverRead: forecastReads / ours.warms_read };
  });
  const saved = simulated.map((one) => one.saved);
  expect(saved).toEqual(saved.toSorted((a, b) => a - b));
  expect(saved[2]).toBeGreaterThan(0.3);
  expect(simulated[2].night).toBeLessThan(0.2);
  expect(Math.abs(Math.log(simulated[2].forecastOverRead))).toBeLessThan(Math.log(1.3));
});

test("one tenant's 10,000 one-off queries hardly change the others' warms", async () => {
  const requests = fleetRequests("one-offs", 20, FROM, 15);
  const burst = range(10_000).map((n) => ({ time: FROM + 3 * 86_400 + n, project: "burst", query: { n }, ms: 1000 }));
  const [before, after] = await Array.fromAsync([requests, [...requests, ...burst]], (log) =>
    simulate(log, true, 15, { forecastsReads: false }),
  );
  expect(before.warms).toBeGreaterThan(100);
  expect(Math.abs(after.warms / before.warms - 1)).toBeLessThan(0.1);
});
