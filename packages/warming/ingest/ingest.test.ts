// From the log to the store, under faults. Demand is held against a count that is made without ClickHouse.
import { createHash } from "node:crypto";
import sql from "sql-template-tag";
import { beforeEach, expect, test } from "vitest";
import { forerunner } from "../../../test/support/cli.ts";
import { ingest, plainCounts, randomLog, select, storedCounts } from "../../../test/support/demand.ts";
import { range, seeded } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { droppedConnection, outage } from "../../../test/support/world.ts";
import { DAY, HOUR, MINUTE } from "../../runtime/time.ts";
import { readSettings } from "../../settings/store.ts";
import { connectSelecting } from "../select/make-selection.ts";
import { listSelection } from "../select/selection.ts";
import { runSelector } from "../select/selector.ts";
import { connectIngesting, ingestLatest, shareToTry } from "./ingest.ts";
import { readExtent } from "./slices.ts";
import { connectStore, forgetDemand } from "./store.ts";

const world = await useWorld();
const WEB = { kind: "WebQ" };
const store = () => connectStore(world.host.env);
const stored = () => storedCounts(store());
const demands = async (options = {}) =>
  (await select(world, options)).map(({ project_id, demand }) => `${project_id}: ${demand}`);
const status = async () => (await forerunner(["status"], world.commandEnv())).stdout;
const isIngest = (body: string) => body.includes("forerunner: ingest");
beforeEach(() => world.set({ WEB_ANALYTICS_WARMING_DAYS: 2 }));

/** For a log that does not change: ClickHouse runs each statement once, and its answer is given again. */
function rememberAnswers() {
  const answers = new Map<string, string>();
  return async ({ service, body, pass }) => {
    if (service !== "clickhouse") return pass();
    if (!answers.has(body)) answers.set(body, await (await pass()).text());
    return new Response(answers.get(body));
  };
}

test("killed at any call, before or after it takes effect, the next ingest gives what a clean one does", {
  tags: "slow",
}, async () => {
  const log = randomLog(seeded("killed"), 40, world.ago(DAY), world.ago(0));
  await world.addLog(log);
  const options = { from: world.ago(DAY) / 1000, stepRows: 30 };
  const answer = rememberAnswers();
  world.fault = answer;
  world.calls.length = 0;
  await ingest(world, options);
  const calls = world.calls.length;
  expect(world.reads("forerunner: ingest")).toHaveLength(2);

  // A call that took effect and was never answered leaves what a kill before the next call does.
  for (const killedAt of range(calls)) {
    await forgetDemand(world.db);
    let made = 0;
    world.fault = (call) => (made++ < killedAt ? answer(call) : outage());
    await expect(ingest(world, options)).rejects.toThrow();
    world.fault = answer;
    await ingest(world, options);
    expect(await stored(), `killed at call ${killedAt}`).toEqual(plainCounts(log));
  }
});

/** Hours go by. Rows come late, and two ingests run at once while calls are lost, repeated or cut short. */
async function survivesFaults(seed: number, rounds: number) {
  const random = seeded(seed);
  const from = world.ago(6 * HOUR) / 1000;
  const arrived = [];
  let [written, waiting] = [from * 1000, []];
  for (const round of range(rounds)) {
    world.advance((1 + random.int(300)) * MINUTE);
    const rows = [...waiting, ...randomLog(random, 40, written, world.ago(0))];
    written = world.ago(0);
    // What waits is under a day late at the next round.
    waiting = rows.filter(({ time }) => round < rounds - 1 && time > world.ago(18 * HOUR) && random.chance(0.3));
    const due = rows.filter((row) => !waiting.includes(row));
    arrived.push(...due);
    await world.addLog(due);

    world.fault = async ({ body, pass }) => {
      if (random.chance(0.9)) return;
      const answer = random.chance(0.7) && (await (await pass()).text());
      if (answer && isIngest(body)) return new Response(answer.slice(0, random.int(answer.length)));
      return random.pick([outage, droppedConnection])();
    };
    await Promise.allSettled([ingest(world, { from, stepRows: 30 }), ingestLatest(connectIngesting(world.host))]);
    world.fault = undefined;
  }
  await Promise.all([ingest(world, { from }), ingest(world, { from })]);
  expect(await stored()).toEqual(plainCounts(arrived));
}

test("late rows, lost calls and two ingests at once give the demand of one clean run", { tags: "slow" }, () =>
  survivesFaults(0, 3),
);

test("so they do on a server", { tags: "race" }, () => survivesFaults(1, 5));

test.each([2, 3, 4, 5])("so they do for seed %i", { tags: "study" }, (seed) => survivesFaults(seed, 5));

test("a replica that is away, or a truncated log, never lowers or doubles demand", async () => {
  const random = seeded("replica");
  const log = randomLog(random, 200, world.ago(3 * HOUR), world.ago(0));
  const replicas = Object.groupBy(log, () => random.pick(["one", "other"]));
  async function ingestFrom(...logs) {
    await world.clickhouse("TRUNCATE TABLE query_log");
    await world.addLog(...logs);
    world.advance(HOUR);
    await ingest(world);
    return stored();
  }
  expect(await ingestFrom(replicas.one)).toEqual(plainCounts(replicas.one));
  for (const shown of [[replicas.one, replicas.other], [replicas.other], [], [log, log]])
    expect(await ingestFrom(...shown)).toEqual(plainCounts(log));
});

test("an answer that ends cleanly after any of its rows is a failed read", async () => {
  await world.addLog(world.runs(1, WEB, 2), world.runs(2, WEB, 2));
  const answer = rememberAnswers();
  for (const rows of range(3)) {
    world.fault = async (call) => {
      const whole = await answer(call);
      if (!isIngest(call.body)) return whole;
      return new Response((await whole.text()).split(/(?<=\n)/, rows).join(""));
    };
    await expect(ingest(world)).rejects.toThrow("the answer was cut short");
  }
  expect(await world.rows(sql`select from demand_slices`)).toEqual([]);
});

test("a slice is read again only if it has gained rows, and not even counted a day after its end", async () => {
  await world.addLog(world.runs(1, WEB, 2));
  await ingest(world);
  world.advance(DAY);
  await ingest(world);
  expect(world.logReads()).toEqual(["count", "ingest", "count"]);
  world.calls.length = 0;
  await ingest(world);
  expect(world.reads("forerunner: count")[0].body).toContain(`(event_time BETWEEN ${world.ago(DAY) / 1000} AND`);
});

test("a row that is a day late is counted by the next selection, and a later one by a refresh", {
  tags: "slow",
}, async () => {
  const at = world.ago(1000);
  await world.addLog(world.runs(1, WEB, 2, { at }));
  world.time = new Date(at + DAY);
  await select(world);
  await world.addLog(world.runs(1, WEB, 1, { at }));
  world.advance(6 * HOUR);
  await ingestLatest(connectIngesting(world.host));
  expect(await demands()).toEqual(["1: 3"]);
  await world.addLog(world.runs(1, WEB, 1, { at }));
  expect(await demands({ refresh: true })).toEqual(["1: 4"]);
});

test("a fill that runs out of time has the newest rows, says so in status, and is finished in the next hour", {
  tags: "slow",
}, async () => {
  await world.set({ WEB_ANALYTICS_WARMING_ENABLED: true });
  await world.addLog(world.runs("new", WEB, 2), world.runs("old", WEB, 3, { at: world.ago(DAY) }));
  // Each slice seems to hold enough rows for a step of its own.
  world.fault = ({ body, pass }) => pass({ body: body.replace("count() AS total", "count() * 1000000 AS total") });
  await runSelector(connectSelecting(world.host), world.time, { getRemainingTimeInMillis: () => 5 * MINUTE });
  expect(await demands()).toEqual(["new: 2"]);
  expect(await status()).toContain("covers only part of its lookback");

  world.advance(HOUR);
  await world.fire("selector");
  expect(await status()).not.toContain("covers only part");
  expect(await demands()).toEqual(["old: 3", "new: 2"]);
});

test("a selection is whole when its read is tried again minutes after it began", { tags: "slow" }, async () => {
  await world.addLog(world.runs(1, WEB, 2));
  world.fault = ({ body }) => {
    if (!isIngest(body)) return;
    world.fault = undefined;
    world.advance(6 * MINUTE);
    return new Response("");
  };
  expect(await demands()).toEqual(["1: 2"]);
});

test("the hourly ingest gives ClickHouse three minutes a statement, and its failure is only a warning", async () => {
  await world.addLog(world.runs(1, WEB, 2));
  const limits = [];
  world.fault = ({ body, url }) => {
    if (body.includes("forerunner: ")) limits.push(url.searchParams.get("max_execution_time"));
    return isIngest(body) ? outage() : undefined;
  };
  await ingestLatest(connectIngesting(world.host));
  expect(limits).toEqual(["180", "180"]);
  expect(world.logs.join()).toContain("latest rows could not be read");
});

test("after the clock is set back, the hours that it had skipped are read when they come", async () => {
  world.advance(2 * DAY);
  await ingest(world);
  world.advance(-2 * DAY + HOUR);
  await world.addLog(world.runs(1, WEB, 2, { at: world.ago(30 * MINUTE) }));
  expect(await demands()).toEqual(["1: 2"]);

  // No ingest runs until the clock has passed the time that it once showed.
  await world.addLog(world.runs(1, WEB, 3, { at: world.ago(-5 * HOUR) }));
  world.advance(2 * DAY - HOUR);
  expect(await demands()).toEqual(["1: 5"]);
});

test("another scope starts from the log, and deletes nothing", async () => {
  await world.addLog(world.runs(1, WEB, 2), world.runs(2, { kind: "Funnels" }, 3));
  await ingest(world);
  world.configure({ QUERY_KIND_PREFIX: "Funnels" });
  expect(await demands()).toEqual(["2: 3"]);
  await world.clickhouse("TRUNCATE TABLE query_log");
  world.configure({});
  expect(await demands()).toEqual(["1: 2"]);
});

test("while warming is off the selector reads nothing, and old demand of another scope still expires", async () => {
  await world.addLog(world.runs(1, WEB, 2));
  await ingest(world);
  world.configure({ QUERY_KIND_PREFIX: "Funnels" });
  world.advance(57 * DAY);
  world.calls.length = 0;
  await world.fire("selector");
  expect(world.reads()).toEqual([]);
  expect(
    await world.rows(
      sql`select scope from demand_days union select scope from demand_texts union select scope from demand_slices`,
    ),
  ).toEqual([]);
});

test.each(["forerunner: ingest", "insert into demand_texts", "insert into demand_days"])(
  "a project that is deleted just before an ingest's `%s` is not put back",
  async (statement) => {
    await world.addLog(world.runs("gone", WEB, 2), world.runs("kept", WEB, 2));
    world.fault = async ({ body }) => {
      if (body.includes(statement)) await world.api("DELETE", "/projects/gone");
    };
    await ingest(world);
    expect(
      await world.rows(sql`select project_id from demand_days union all select project_id from demand_texts`),
    ).toEqual([{ project_id: "kept" }, { project_id: "kept" }]);
  },
);

test("unusable requests stay counted when the log loses them", async () => {
  await world.addLog(world.runs("x".repeat(129), WEB, 2));
  await ingest(world);
  await world.clickhouse("TRUNCATE TABLE query_log");
  await ingest(world);
  expect((await readExtent(store(), world.ago(DAY) / 1000, world.time)).flaws).toEqual({ bad_project: 2 });
});

test("a first look at a server of 40 million rows takes a quarter of the projects, each whole", async () => {
  await world.addLog(...range(200).map((n) => world.runs(n + 1, WEB, 2, { at: world.ago(HOUR) })));
  const span = [world.ago(DAY) / 1000, world.ago(0) / 1000];
  expect(await shareToTry(await world.reader(), span)).toBe(1);
  world.fault = ({ body, pass }) => pass({ body: body.replace("count() AS total", "count() * 100000 AS total") });
  const share = await shareToTry(await world.reader(), span);
  expect(share).toBe(0.25);

  const selecting = connectSelecting(world.host);
  const wanted = { settings: await readSettings(world.db), asOf: world.time, remainingMs: () => Infinity };
  const { entries } = await listSelection({ ...selecting, log: { ...selecting.log, share } }, wanted);
  expect(Math.abs(entries.length - 50)).toBeLessThan(15);
  expect(new Set(entries.map(({ demand }) => demand))).toEqual(new Set([2]));
});

async function expectOneOffsBounded(hours: number) {
  const size = async () => {
    const [{ bytes }] = await world.rows(sql`
      select sum(pg_total_relation_size(name))::float8 as bytes
      from unnest('{demand_days, demand_texts, demand_slices}'::regclass[]) name`);
    return bytes;
  };
  const noise = (seed: string) => createHash("shake256", { outputLength: 7680 }).update(seed).digest("base64");
  await world.addLog(world.runs("noisy", WEB, 4), world.runs("other", WEB, 3));
  await ingest(world);
  const before = await size();
  for (const hour of range(hours)) {
    world.advance(HOUR);
    await world.addLog(
      ...range(6000 / hours).map((n) => world.runs("noisy", { ...WEB, filter: noise(`${hour} ${n}`) }, 1)),
    );
    await ingest(world);
  }
  // A real query that is first asked for once the limit binds, one request at a time.
  for (const _ of range(2)) {
    world.advance(HOUR);
    await world.addLog(world.runs("noisy", { ...WEB, filter: "x".repeat(11_000) }, 1));
    await ingest(world);
  }
  expect((await size()) - before).toBeLessThan(30_000_000);
  expect(await demands()).toEqual(["noisy: 4", "other: 3", "noisy: 2"]);
  expect(await status()).toContain("1 project (noisy) sent more different queries");
}

const ONE_OFFS = "6,000 one-off queries of 10 KB, in %i hourly ingests, add under 30 MB and push nothing out";
test.each([4])(ONE_OFFS, { tags: "slow" }, expectOneOffsBounded);
test.each([1])(ONE_OFFS, { tags: "study" }, expectOneOffsBounded);
