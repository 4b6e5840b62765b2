// When a result is warmed again, and when by force.
import { expect, test } from "vitest";
import { range } from "../../../test/support/random.ts";
import { useGivenSelection } from "../../../test/support/use-given-selection.ts";
import { usePasses } from "../../../test/support/use-passes.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../../runtime/time.ts";

const { world, application, pass } = await usePasses({ readsClickHouse: false });
const addShapes = useGivenSelection(world);
const CACHE_KEY = '7{"kind":"WebQ","n":0}';
const forced = () => application.requests.map(({ text }) => text.includes("force_blocking"));

test("a result that the log does not show, but is cached, counts as already fresh", async () => {
  await addShapes(7, 1);
  application.cache.set(CACHE_KEY, { expires: world.ago(-3 * HOUR) });
  expect(await pass()).toMatchObject({ warmed: 0, already_fresh: 1 });
});

test.each([
  ["its answers say so", { tellsExpiry: true }, {}],
  ["the setting says so", {}, { WEB_ANALYTICS_WARMING_FRESH_SECONDS: 3 * 3600 }],
])("a result that will outlast the next pass costs no request, if %s", async (_, behaviour, settings) => {
  Object.assign(application, { freshMs: 3 * HOUR, msOf: () => SECOND, ...behaviour });
  await world.set(settings);
  await addShapes(7, 1);
  world.advance(3 * HOUR);
  expect(await Array.fromAsync(range(7), async () => (await pass()).warmed)).toEqual([1, 0, 0, 1, 0, 0, 1]);
  expect(forced()).toEqual([false, true, true]);
});

test("with nothing set, PostHog's results last as long as its own rules say", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_FRESH_SECONDS: null });
  application.msOf = () => SECOND;
  const intervals = [undefined, "hour", "day", "week"];
  for (const [project, interval] of intervals.entries()) await addShapes(project + 1, 1, { interval });
  world.advance(2 * DAY);
  for (const _ of range(7)) await pass();
  const warmsOf = (interval?: string) => application.warms.filter(({ query }) => query.interval === interval).length;
  expect(intervals.map(warmsOf)).toEqual([2, 7, 2, 1]);
});

test("a cached answer whose expiry has long passed is not forced, then or in the next pass", async () => {
  await addShapes(7, 1);
  application.misbehave = () => Response.json({ is_cached: true, cache_target_age: new Date(world.ago(DAY)) });
  for (const _ of range(2)) await pass();
  expect(forced()).toEqual([false, false]);
});

test("a cached answer that says it expires before the next pass is asked for again, by force", async () => {
  application.tellsExpiry = true;
  await addShapes(7, 1);
  application.cache.set(CACHE_KEY, { expires: world.ago(-100 * MINUTE) });
  expect(await pass()).toMatchObject({ warmed: 1 });
  expect(forced()).toEqual([false, true]);
});
