// What is said of a log, held against the judge: an application whose every request is known.
import { expect, test } from "vitest";
import { simulate } from "../../../test/judge/cache.ts";
import { asksBehind, CACHES } from "../../../test/judge/caches.ts";
import { DAY, fleetAsks, inOrder, machine } from "../../../test/judge/fleet.ts";
import { assessedLog } from "../../../test/support/assessed.ts";
import { FIRST_DAY } from "../../../test/support/judged.ts";
import { range, seeded } from "../../../test/support/random.ts";
import { freeGain } from "./options.ts";

const [HOUR, DAYS] = [3600, 6];
const UNTIL = FIRST_DAY + DAYS * DAY;
const FLEET = { seed: "outline", projects: 6, start: FIRST_DAY, days: DAYS };
const CONDITION = "if all users and servers share one cache";

/** From the second day on, each query that has been asked for is warmed every hour. */
function hourlyWarms(asks) {
  const firsts = [...Map.groupBy(asks, ({ project, query }) => project + JSON.stringify(query)).values()]
    .filter((own) => own.length > 2)
    .map(([first]) => first);
  return range(24 * (DAYS - 1)).flatMap((hour) => {
    const at = FIRST_DAY + DAY + hour * HOUR + 300;
    return firsts.filter((first) => first.at < at - 60).map(({ project, query }) => ({ at, project, query }));
  });
}

const ttlRows = ({ outline }) => outline.changes.find(({ table }) => table?.[0][0] === "TTL")?.table[1];
const spared = (cell: string) => Number.parseFloat(cell) / (cell.endsWith("less") ? 100 : -100);

/** How much of the query time behind `application` a shared cache with this TTL really spares. */
function trulySpared({ json }, asks, application, ttl: number) {
  const waited = (one) => simulate(asks, one).waited(json.warming.from / 1000, UNTIL).queries;
  return 1 - waited({ ttl }) / waited(application);
}

test("on a stage that warms and logs hits, a longer TTL is held against no warming, up to 24 hours", async () => {
  const [asks, application] = [fleetAsks(FLEET), { ttl: HOUR, hits: "tagged" }];
  const said = await assessedLog(simulate(asks, application, hourlyWarms(asks)).log, DAYS, { stated: HOUR });
  const rows = ttlRows(said);
  expect(rows.map(([ttl]) => ttl)).toEqual(["1 hour", "6 hours", "24 hours"]);
  const { cost } = said.json.warming.policies.find(({ in_force }) => in_force);
  expect(rows[0][3]).toBe(cost.toFixed(1));
  for (const [index, ttl] of [HOUR, 6 * HOUR, DAY].entries())
    expect(Math.abs(spared(rows[index][1]) - trulySpared(said, asks, application, ttl))).toBeLessThan(0.03);
});

test("what is measured of a log is a plain count of its users' rows, without hits' time or our own warms", async () => {
  const asks = fleetAsks({ ...FLEET, projects: 2 });
  const { log } = simulate(asks, { ttl: HOUR, hits: "tagged" }, hourlyWarms(asks));
  const misses = log.filter(({ tags }) => !tags.cache_hit && !tags.request_name);
  expect((await assessedLog(log, DAYS)).warming.replayed.logged).toMatchObject({
    requests: asks.length,
    projects: 2,
    query_seconds: expect.closeTo(misses.reduce((sum, { ms }) => sum + ms / 1000, 0)),
  });
});

test("on a stage that warms and logs no hits, the text gives the reason, and only the JSON has figures", async () => {
  const asks = fleetAsks(FLEET);
  const { text, json } = await assessedLog(simulate(asks, { ttl: HOUR }, hourlyWarms(asks)).log, DAYS, {
    stated: HOUR,
  });
  expect(text).toContain("No estimate. Warming is already on and cache hits are not logged");
  expect(text).not.toMatch(/% (less|more)/);
  expect(json.warming.policies).toHaveLength(6);
});

test("a log that does not fit says so first, has no estimate for warming, and is true about a shared cache", async () => {
  const cache = CACHES["one for each user"];
  const asks = asksBehind(cache, FLEET);
  const said = await assessedLog(simulate(asks, cache.application).log, DAYS);
  expect(said.text).toMatch(/^What is failing\n-+\nCache: The log does not fit.*\n.*each server or each user/);
  expect(said.summary.estimated[0]).not.toHaveProperty("figure");
  expect(said.text).not.toContain("MIN_CHANCE ");
  expect(said.json.warming.advice).toMatchObject({ kind: "fix", text: expect.stringContaining("does not fit") });
  const truth = trulySpared(said, asks, cache.application, HOUR);
  expect(Math.abs(spared(ttlRows(said)[0][1]) - truth)).toBeLessThan(0.05);
});

test("a cache for each user that the log cannot show gets an estimate with its condition, and no advice", async () => {
  const { application } = CACHES["one for each user"];
  const { summary, json } = await assessedLog(simulate(fleetAsks({ ...FLEET, team: 1 }), application).log, DAYS);
  expect(summary.estimated[0].finding).toContain(`waiting for pages, ${CONDITION}.`);
  expect(json.warming.advice).toBeNull();
});

test("a log with no cache says nothing of one, and what-if of a TTL gets an estimate", async () => {
  const { log } = simulate(fleetAsks(FLEET), { ttl: 0 });
  const said = await assessedLog(log, DAYS);
  expect(said.summary.failing).toMatchObject([{ finding: expect.stringContaining("no result cache") }]);
  expect(said.text).not.toMatch(/your cache|the cache's|taken to last/i);
  expect(ttlRows(said).map(([ttl]) => ttl)).toEqual(["10 minutes", "1 hour", "6 hours", "24 hours"]);
  expect((await assessedLog(log, DAYS, { FRESH_SECONDS: HOUR })).summary.estimated[0].figure).toMatch(/% less/);
});

test("screens that refresh all day are called machines, and their query time is what is estimated", async () => {
  const asks = inOrder(range(3).flatMap((n) => machine(`m${n}`, "screen", FIRST_DAY, UNTIL, 300, 2000)));
  const { summary } = await assessedLog(simulate(asks, { ttl: HOUR }).log, DAYS);
  expect(summary.estimated[0]).toMatchObject({
    figure: "100% less",
    finding: expect.stringMatching(/^query time for machines.*All the requests are from machines/),
  });
});

test("a limit that keeps requests from being warmed is named with its value", async () => {
  const { log } = simulate(fleetAsks(FLEET), { ttl: HOUR });
  const { text } = await assessedLog(log, DAYS, { MAX_SHAPES_PER_PROJECT: 2 });
  expect(text).toMatch(/not among a project's top 2 \(MAX_SHAPES_PER_PROJECT\) +\d\d\.\d%/);
});

test.each([
  ["as much for half the warms", 0.8, 5, { WEB_ANALYTICS_WARMING_MIN_CHANCE: 0.02 }],
  ["a little less for a tenth of them", 0.79, 1, undefined],
])("a MIN_CHANCE that spares %s is advised only if it costs nothing", (_, spares, cost, set) => {
  const policy = (min_chance, saved, cost) => ({ min_chance, waiting_saved: saved, page_waiting_saved: saved, cost });
  const policies = [{ ...policy(0, 0.8, 10), in_force: true }, policy(0.02, spares, cost)];
  expect(freeGain({ policies, cache: { life_seconds: HOUR } })?.set).toEqual(set);
});

test.each(range(16))(
  "log %i: each share is from 0 to 100%, each estimate has its condition, and there is no verdict",
  async (seed) => {
    const random = seeded(`shares ${seed}`);
    const cache = random.pick(Object.values(CACHES));
    const asks = asksBehind(cache, {
      ...FLEET,
      seed,
      projects: random.pick([1, 2, 4]),
      pollers: random.pick([0, 0.5]),
    });
    const application = { ...cache.application, hits: random.pick(["unlogged", "tagged", "untagged"]) };
    const { log } = simulate(asks, application, random.pick([[], hourlyWarms(asks)]));
    const { text, outline } = await assessedLog(log, DAYS, {
      stated: cache.stated,
      FRESH_SECONDS: random.pick([null, null, 600, 6 * HOUR]),
      MIN_CHANCE: random.pick([0, 0.05, 0.5]),
      WARMING_ENABLED: random.pick([true, false]),
    });

    const shares = [...text.matchAll(/(\S+)%/g)].map(([, number]) => Number(number.replace("(", "")));
    expect(shares.filter((share) => !(share >= 0 && share <= 100))).toEqual([]);
    expect(text).not.toMatch(/NaN|Infinity|undefined|Deploy|Change nothing/);
    const sentences = text
      .split(/\n|(?<=\.) /)
      .filter((sentence) => /% (less|more)/.test(sentence) && sentence.endsWith("."));
    expect(sentences.filter((sentence) => !sentence.includes(CONDITION))).toEqual([]);
    const tables = outline.changes.filter(({ table }) => /% (less|more)/.test(String(table)));
    expect(tables.filter(({ finding }) => !finding.includes(CONDITION))).toEqual([]);
  },
);
