import { randomBytes } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { beforeEach, expect, test } from "vitest";
import { select, selectionScans } from "../../../test/support/demand.ts";
import { range } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { HOUR, MINUTE, SECOND } from "../../runtime/time.ts";
import { connectSelecting } from "./make-selection.ts";
import { runSelector } from "./selector.ts";

const world = await useWorld();
const MANIFEST = "forerunner:selection";
const ONE = [{ project_id: "1", demand: 2 }];
/** Too little time for a second try, which would wait for a real second. */
const IN_A_HURRY = { remainingMs: () => MINUTE };
const keys = async () => (await world.redis.command("KEYS", `${MANIFEST}:*`)) as string[];
const failRead = (answer: () => Response | undefined) => {
  world.fault = ({ body }) => (body.includes("forerunner: ingest") ? answer() : undefined);
};
beforeEach(() => world.addLog(world.runs(1, { kind: "WebQ", secret: "tenant-text" }, 2)));

test("a second selection does not read the log, until it expires or its settings change", async () => {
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

test.each([
  ["down", ""],
  ["full", '"set"'],
])("with Redis %s there is still a selection, and no query in the logs", async (_, commands) => {
  world.fault = ({ service, body }) =>
    service === "redis" && body.includes(commands) ? Response.json({ error: "ERR no" }, { status: 400 }) : undefined;
  expect(await select(world)).toMatchObject(ONE);
  expect(world.metrics.CacheFailures).toBeGreaterThan(0);
  const failures = world.logs.map((line) => JSON.parse(line)).filter(([level]) => level === "warn");
  expect(failures).toEqual(
    Array(world.metrics.CacheFailures).fill(["warn", "selection cache failed", { error: "Redis: ERR no" }]),
  );
  expect(world.logs.join()).not.toContain("tenant-text");
});

test("a Redis that is full keeps the old selection, though it would let us delete it", { tags: "slow" }, async () => {
  await select(world);
  const before = await keys();
  // As Upstash does at its limit: writes are refused, and reads and deletes are not.
  world.fault = ({ service, body }) =>
    service === "redis" && body.includes('"set"')
      ? Response.json({ error: "ERR DB capacity quota exceeded" }, { status: 400 })
      : undefined;
  await select(world, { refresh: true });
  expect([await keys(), await select(world), selectionScans(world)]).toMatchObject([before, ONE, 2]);
});

test("a ClickHouse that is waking from idle is waited for, past the first statement's own 10 seconds", {
  tags: "slow",
}, async () => {
  const awake = setTimeout(16 * SECOND);
  world.fault = ({ service }) => (service === "clickhouse" ? awake : undefined);
  expect(await select(world)).toMatchObject(ONE);
  // None was given up and sent again.
  expect(new Set(world.reads().map(({ body }) => body)).size).toBe(world.reads().length);
});

test("with Redis not answering there is still a selection", { tags: "slow" }, async () => {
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
])("a manifest of the wrong form is a miss: %#", { tags: "slow" }, async (spoil) => {
  await select(world);
  await world.redis.command("SET", MANIFEST, spoil(JSON.parse(await world.redis.command("GET", MANIFEST))));
  expect([await select(world), selectionScans(world)]).toMatchObject([ONE, 2]);
});

test("poorly compressible shapes, more than one request to Upstash may hold, fit it; a lost or damaged piece is a miss; old pieces go", {
  tags: "slow",
}, async () => {
  await world.set({ WEB_ANALYTICS_WARMING_MAX_SHAPES: 50_000, WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT: 1 });
  await world.addLog(
    ...range(14_000).map((n) =>
      world.runs(2 + (n % 500), { kind: "WebQ", filter: randomBytes(645).toString("base64") }, 1),
    ),
  );
  const scanned = JSON.stringify(await select(world));
  const isSame = async () => JSON.stringify(await select(world)) === scanned;
  expect([JSON.parse(scanned).length, await isSame(), selectionScans(world)]).toEqual([14_001, true, 1]);

  const first = await keys();
  const sizes = await Array.fromAsync(first, async (key) => Number(await world.redis.command("STRLEN", key)));
  expect(sizes.reduce((sum, size) => sum + size)).toBeGreaterThan(10_000_000);
  await world.redis.command(
    "SET",
    first.find((key) => key.endsWith(":5")),
    "damaged",
    "KEEPTTL",
  );
  expect([await isSame(), selectionScans(world)]).toEqual([true, 2]);
  expect((await keys()).filter((key) => first.includes(key))).toEqual([]);

  await world.redis.command(
    "DEL",
    (await keys()).find((key) => !first.includes(key)),
  );
  expect([await isSame(), selectionScans(world)]).toEqual([true, 3]);
});

const ROW = `${JSON.stringify({ project_id: "1", flaw: "", text_id: "1", text: "{}", queries: [["1", "a", [], []]] })}\n`;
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
])("%s is a failed read that caches nothing, and a pass goes on from the store", async (_, answer) => {
  await world.set({ WEB_ANALYTICS_WARMING_ENABLED: true });
  await select(world);
  const before = [await world.redis.command("GET", MANIFEST), await keys()];
  expect(await world.redis.command("TTL", MANIFEST)).toBeGreaterThan(29 * 3600);
  world.advance(6 * HOUR);
  await world.addLog(world.runs(2, { kind: "WebQ" }, 2));
  failRead(answer);
  await expect(
    runSelector(connectSelecting(world.host), world.time, { getRemainingTimeInMillis: () => MINUTE }),
  ).rejects.toThrow(/^ClickHouse/);
  expect([await world.redis.command("GET", MANIFEST), await keys()]).toEqual(before);
  expect(await select(world, { mayLag: true, ...IN_A_HURRY })).toMatchObject(ONE);
  expect(world.metrics.SelectionFailures).toBe(2);
  expect(world.logs.join()).not.toContain("tenant-text");
});

test("while ClickHouse is down a pass has a selection for a day, and the gap is filled afterwards", async () => {
  await select(world);
  await world.addLog(world.runs(1, { kind: "WebQ", secret: "tenant-text" }, 3, { at: world.ago(-2 * HOUR) }));
  world.isClickHouseDown = true;
  world.advance(23 * HOUR);
  expect(await select(world, { mayLag: true })).toMatchObject(ONE);
  world.advance(HOUR);
  await expect(select(world, { mayLag: true })).rejects.toThrow(/^ClickHouse/);
  world.isClickHouseDown = false;
  expect(await select(world)).toMatchObject([{ demand: 5 }]);
});

test.each([
  ["a node that goes away", "Code: 210. DB::NetException: refused. (NETWORK_ERROR)", 2],
  ["a replica that is behind", "Code: 289. DB::Exception: behind. (REPLICA_IS_NOT_IN_QUORUM)", 2],
  ["a time limit", "Code: 159. DB::Exception: slow. (TIMEOUT_EXCEEDED)", 1],
])("%s costs one more try only if it may pass", { tags: "slow" }, async (_, error, reads) => {
  const tries = () => world.reads("forerunner: ingest").length;
  failRead(() => (tries() === 1 ? new Response(error, { status: 500 }) : undefined));
  const [{ status }] = await Promise.allSettled([select(world)]);
  expect(status).toBe(reads === 2 ? "fulfilled" : "rejected");
  expect(tries()).toBe(reads);
});

test("a row of the wrong form is named as that, and the address is not blamed", async () => {
  failRead(() => new Response(ROW.replace('"flaw":""', '"flaw":"tenant-text"')));
  const { message } = await select(world).catch((error) => error);
  expect(message).toMatch(/not of the form that Forerunner expects \(flaw/);
  expect(message).not.toMatch(/CLICKHOUSE_URL|tenant-text/);
});
