import { randomBytes } from "node:crypto";
import { beforeEach, expect, test } from "vitest";
import { select, selectionScans } from "../../../test/support/demand.ts";
import { range } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { HOUR, MINUTE } from "../../runtime/time.ts";
import { takeScanLease } from "./lease.ts";

const world = await useWorld();
const MANIFEST = "forerunner:selection";
const ONE = [{ project_id: "1", demand: 2 }];
const keys = async () => (await world.redis.command("KEYS", `${MANIFEST}:*`)) as string[];
const failScan = (answer: () => Response) => {
  world.fault = ({ body }) => (body.includes("The end mark") ? answer() : undefined);
};
beforeEach(() => world.addLog(world.runs(1, { kind: "WebQ", secret: "tenant-text" }, 2)));

test("a second selection does not scan, until it expires or its settings change", async () => {
  const scansAfter = async (change: () => unknown) => {
    await change();
    expect(await select(world)).toMatchObject(ONE);
    return selectionScans(world);
  };
  expect(await scansAfter(() => {})).toBe(1);
  expect(await scansAfter(() => world.advance(6 * HOUR - 1))).toBe(1);
  expect(await scansAfter(() => world.advance(1))).toBe(2);
  expect(await scansAfter(() => world.set({ WEB_ANALYTICS_WARMING_MAX_SHAPES: 5 }))).toBe(3);
});

test("an empty selection is cached too", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT: 3 });
  expect([await select(world), await select(world), selectionScans(world)]).toEqual([[], [], 1]);
});

test("while off, the schedules read nothing", async () => {
  world.configure({ WARM_URL: "http://127.0.0.1/{project_id}" });
  await Promise.all([world.fire("selector"), world.fire("warmPlanner")]);
  expect(world.reads()).toEqual([]);
});

test("readers that miss together scan once", async () => {
  expect(await Promise.all(range(4).map(() => select(world)))).toMatchObject(range(4).map(() => ONE));
  expect(selectionScans(world)).toBe(1);
});

test("while a dead holder has the lease, warming uses the expired selection; then the lease expires", async () => {
  await select(world);
  world.advance(7 * HOUR);
  await takeScanLease(world.db, world.time, 15 * MINUTE);
  expect([await select(world, { orExpired: true }), selectionScans(world)]).toMatchObject([ONE, 1]);
  world.advance(15 * MINUTE);
  expect([await select(world), selectionScans(world)]).toMatchObject([ONE, 2]);
});

test.each([
  ["down", ""],
  ["full", '"set"'],
])("with Redis %s there is still a selection, and no query in the logs", async (_, commands) => {
  world.fault = ({ service, body }) =>
    service === "redis" && body.includes(commands) ? Response.json({ error: "ERR no" }, { status: 400 }) : undefined;
  expect(await select(world)).toMatchObject(ONE);
  expect(world.metrics.CacheFailures).toBeGreaterThan(0);
  expect(
    world.logs.filter((line) => line.includes("cache failed")).every((line) => line.endsWith('"Redis: ERR no"}]')),
  ).toBe(true);
});

test("with Redis not answering there is still a selection", async () => {
  let hung = false;
  world.fault = ({ service }) => {
    if (service !== "redis" || hung) return;
    hung = true;
    return new Promise(() => {});
  };
  expect(await select(world)).toMatchObject(ONE);
});

test.each([
  () => "[]",
  () => '"x"',
  () => "not json",
  (manifest) => JSON.stringify({ ...manifest, selected_at: "yesterday" }),
  (manifest) => JSON.stringify({ ...manifest, selected_at: "2099-01-01T00:00:00Z" }),
  (manifest) => JSON.stringify({ ...manifest, pieces: [] }),
])("a manifest of the wrong form is a miss: %#", async (spoil) => {
  await select(world);
  await world.redis.command("SET", MANIFEST, spoil(JSON.parse(await world.redis.command("GET", MANIFEST))));
  expect([await select(world), selectionScans(world)]).toMatchObject([ONE, 2]);
});

test("40,000 poorly compressible shapes fit Upstash; a lost or damaged piece is a miss; old pieces expire", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_MAX_SHAPES: 50_000, WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT: 1 });
  await world.addLog(
    ...range(40_000).map((n) =>
      world.runs(2 + (n % 500), { kind: "WebQ", filter: randomBytes(645).toString("base64") }, 1),
    ),
  );
  const scanned = JSON.stringify(await select(world));
  const isSame = async () => JSON.stringify(await select(world)) === scanned;
  expect([JSON.parse(scanned).length, await isSame(), selectionScans(world)]).toEqual([40_001, true, 1]);

  const first = await keys();
  await world.redis.command(
    "SET",
    first.find((key) => key.endsWith(":5")),
    "damaged",
    "KEEPTTL",
  );
  expect([await isSame(), selectionScans(world)]).toEqual([true, 2]);
  expect(await world.redis.command("TTL", first[0])).toBeLessThanOrEqual(900);

  await world.redis.command(
    "DEL",
    (await keys()).find((key) => !first.includes(key)),
  );
  expect([await isSame(), selectionScans(world)]).toEqual([true, 3]);
});

const ROW = '{"project_id":"1","shape_id":"a","rank":1,"demand":2,"query":"{}"}\n';
test.each([
  [
    "an error after two good rows",
    () => new Response(`${ROW + ROW}Code: 241. DB::Exception: tenant-text. (MEMORY_LIMIT_EXCEEDED)\n`),
  ],
  ["an answer that ends early", () => new Response(ROW)],
  ["an empty answer", () => new Response("")],
  [
    "a replica that is down",
    () => new Response("Code: 279. DB::NetException: down. (ALL_CONNECTION_TRIES_FAILED)", { status: 500 }),
  ],
])("%s is a failed scan that caches nothing, and warming goes on with the expired selection", async (_, answer) => {
  await world.set({ WEB_ANALYTICS_WARMING_ENABLED: true });
  await select(world);
  const before = [await world.redis.command("GET", MANIFEST), await keys()];
  expect(await world.redis.command("TTL", MANIFEST)).toBeGreaterThan(29 * 3600);
  world.advance(6 * HOUR);
  failScan(answer);
  await expect(world.fire("selector")).rejects.toThrow(/^ClickHouse/);
  expect(await select(world, { orExpired: true })).toMatchObject(ONE);
  expect([await world.redis.command("GET", MANIFEST), await keys()]).toEqual(before);
  expect(world.metrics.SelectionFailures).toBe(2);
  expect(world.logs.join()).not.toContain("tenant-text");
});
