import { expect, test } from "vitest";
import { simulate } from "../../../../test/judge/cache.ts";
import { dice } from "../../../../test/judge/dice.ts";
import { DAY, fleetAsks, inOrder, machine } from "../../../../test/judge/fleet.ts";
import { FIRST_DAY } from "../../../../test/support/judged.ts";
import { range } from "../../../../test/support/random.ts";
import { ttlShownBy } from "./edge.ts";
import { gapsOf } from "./gaps.ts";

function shownBy(asks, application) {
  const projects = Map.groupBy(simulate(inOrder(asks), application).log, ({ tags }) => tags.team_id);
  const gaps = [...projects.values()].map((rows) => {
    const variants = [...Map.groupBy(rows, ({ tags }) => JSON.stringify(tags.query)).values()];
    return variants.flatMap((own) => gapsOf(own.map(({ time, ms }) => [false, time, time, ms])));
  });
  return ttlShownBy(gaps);
}

const fleet = (seed: number, changes = {}) =>
  fleetAsks({ seed: `edge ${seed}`, projects: 40, start: FIRST_DAY, days: 14, ...changes });
const TTLS = [600, 3600, 21_600];

test.each([
  ["a tidy log", {}, {}],
  ["5% forced refreshes and a daily job", { forced: 0.05, dailyJob: true }, {}],
  [
    "5% forced tiles, two queries to a request and times to the minute",
    { forcedTiles: 0.05 },
    { twoQueries: true, toTheMinute: true },
  ],
])("%s shows each TTL", (_, habits, logging) => {
  expect(TTLS.map((ttl) => shownBy(fleet(1, habits), { ttl, ...logging }).shows)).toEqual(TTLS);
});

test("any TTL from 5 minutes to 7 days is found, but for one around 12 hours", () => {
  const [ttls, asks] = [[300, 420, 1500, 2400, 9000, DAY, 2 * DAY, 7 * DAY], fleet(3)];
  expect(ttls.map((ttl) => shownBy(asks, { ttl }).shows)).toEqual(ttls);
  expect(shownBy(asks, { ttl: DAY / 2 }).shows).toBeNull();
});

test("a cache that keeps only the results of slow queries shows their TTL", () => {
  expect(shownBy(fleet(3), { ttl: (_, ms) => (ms > 1000 ? 3600 : 0) }).shows).toBe(3600);
});

test("one tenant's habit is no TTL, however clear its edge", () => {
  const { between } = dice("habit");
  const reloads = range(400).map((n) => ({
    ...machine("one", "page", 0, 1, 1, 900)[0],
    at: FIRST_DAY + n * 345 + between(0, 40),
  }));
  expect(shownBy([...fleet(2, { reloads: false }), ...reloads], { ttl: 0 }).shows).toBeNull();
});

test("no small or untidy fleet ever shows a TTL that its cache does not have", { tags: "slow" }, () => {
  const found = range(24).flatMap((seed) => {
    const asks = fleet(seed, { projects: 1 + (seed % 8), forced: 0.1 * (seed % 3), dailyJob: seed % 2, pollers: 0.5 });
    return [0, ...TTLS].map((ttl) => ({
      ttl,
      ...shownBy(asks, { ttl, twoQueries: seed % 4, toTheMinute: !(seed % 5) }),
    }));
  });
  expect(found.filter(({ ttl, shows }) => shows !== null && shows !== ttl)).toEqual([]);
  expect(found.map(({ doubt }) => doubt)).toEqual(expect.arrayContaining([null, "few_requests", "no_clear_edge"]));
});

test.each([0, ...TTLS])(
  "visitors who never reload cannot show a TTL of %i s, nor can jobs and pollers beside them",
  (ttl) => {
    const jobs = range(40).flatMap((n) =>
      machine(`job ${n}`, "job", FIRST_DAY + n * 97, FIRST_DAY + 14 * DAY, [120, 3600, DAY][n % 3], 2000),
    );
    expect(shownBy([...fleet(2, { reloads: false }), ...jobs], { ttl })).toEqual({ shows: null, doubt: "no_reloads" });
  },
);

test("a gap may start at one of our warms, but never ends at one", () => {
  expect(
    gapsOf([
      [false, 0, 0, 900],
      [true, 500, 500, 900],
      [false, 4200, 4200, 900],
    ]),
  ).toEqual([{ start: 4199.1, seconds: 3700, afterMs: 900 }]);
});

test("a gap in which the project's data changed shows no TTL, and the others keep their lengths", () => {
  const computations = [0, 1000, 5000, 12_000].map((time) => [false, time, time, 0]);
  expect(gapsOf(computations, false, [3000]).map(({ seconds }) => seconds)).toEqual([
    1000,
    Number.MAX_SAFE_INTEGER,
    7000,
  ]);
});
