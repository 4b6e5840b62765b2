import { expect, test } from "vitest";
import { range, seeded } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { DAY } from "../../runtime/time.ts";
import { fixSettings } from "../../settings/settings.ts";
import { connectEventsTable } from "../projects/events-table.ts";
import { judgeActivity } from "./activity.ts";

const world = await useWorld();
const judge = (id: string, settings = {}, env = {}) =>
  judgeActivity(
    connectEventsTable({ ...world.host.env, ...env }),
    { id, family: [id], allowlisted: false },
    fixSettings(settings).settings,
    world.time,
  );

test.each([
  [99, 5, {}, "too_few_events"],
  [500, 2, {}, "too_few_days"],
  [0, 1, {}, "too_few_events"],
  [100, 3, {}, "active"],
  [3, 3, { min_events_in_window: 0 }, "active"],
  [2, 2, { min_events_in_window: 0 }, "too_few_days"],
  [100, 1, { min_active_days_in_window: 0 }, "active"],
  [99_999, 1, {}, "too_few_days"],
  [120_000, 1, {}, "capped"],
])("%i events on %i days with %j is %s", async (count, days, settings, reason) => {
  await world.addEvents(world.activity("a", count, days), world.activity("neighbour", 500, 9));
  expect(await judge("a", settings)).toEqual({
    decision: reason.startsWith("too_few") ? "low_activity" : "scan",
    reason,
    events: Math.min(count, 100_000),
    active_days: Math.min(count, days),
  });
});

test("with both lines off there is no read", async () => {
  expect(await judge("a", { min_events_in_window: 0, min_active_days_in_window: 0 })).toMatchObject({
    reason: "lines_off",
    events: null,
  });
  expect(world.reads()).toEqual([]);
});

test("the window includes both its ends and nothing beyond, so a wrong clock keeps no project active", async () => {
  await world.addEvents([14 * DAY + 1, 14 * DAY, 0, -1, -400 * DAY].map((age) => ["a", world.ago(age), ""]));
  expect(await judge("a")).toMatchObject({ events: 2, active_days: 2 });
});

test("a read that the guard cuts short is forwarded, never quiet", async () => {
  await world.addEvents(world.activity("a", 5000, 10));
  expect(await judge("a", {}, { ACTIVITY_GUARD_ROWS: "1000" })).toMatchObject({
    decision: "scan",
    reason: "guard_tripped",
  });
});

test("neighbours' rows in 20 unmerged parts do not count towards the cap", async () => {
  await world.clickhouse("SYSTEM STOP MERGES events");
  for (const part of range(20)) {
    await world.addEvents([
      ...world.activity("5", part < 10 ? 2 : 1, 1),
      ...world.activity("4", 4096, 9),
      ...world.activity("6", 4096, 9),
    ]);
  }
  expect(await judge("5")).toMatchObject({ decision: "low_activity", events: 30 });
});

test.each([
  ["Int64", "number % 100", "DateTime('Asia/Tokyo')", "38"],
  ["UInt32", "number % 100", "DateTime64(6, 'America/Los_Angeles')", "38"],
  [
    "UUID",
    "concat('00000000-0000-0000-0000-0000000000', leftPad(toString(number % 100), 2, '0'))",
    "DateTime",
    "00000000-0000-0000-0000-000000000038",
  ],
  ["LowCardinality(String)", "concat('it''s \\\\', toString(number % 100))", "DateTime64(3)", "it's \\38"],
])("a %s project column is read through its index, by UTC date", async (type, value, timeType, id) => {
  await world.clickhouse(
    `CREATE TABLE "odd table" ("te\`am" ${type}, seen ${timeType}) ENGINE = MergeTree ORDER BY ("te\`am", seen)`,
  );
  // One UTC date, which is two in either zone.
  await world.clickhouse(
    `INSERT INTO "odd table" SELECT ${value}, toDateTime('2026-03-15', 'UTC') + intDiv(number, 4) FROM numbers(300000)`,
  );
  const env = {
    EVENTS_TABLE: `${world.database}.odd table`,
    EVENTS_PROJECT_COLUMN: "te`am",
    EVENTS_TIME_COLUMN: "seen",
  };
  expect(await judge(id, {}, env)).toMatchObject({ events: 3000, active_days: 1 });
  expect(Number(world.reads().at(-1)?.summary?.read_rows)).toBeLessThan(30_000);
});

test("the read stops soon after both lines are passed", async () => {
  await world.addEvents(world.activity("a", 90_000, 14));
  expect(await judge("a")).toMatchObject({ reason: "active" });
  expect(Number(world.reads().at(-1)?.summary?.read_rows)).toBeLessThan(45_000);
});

test("verdicts on a seeded fleet equal a plain count", async () => {
  const random = seeded(1);
  const fleet = range(40).map((n) =>
    range(random.int(60)).map(() => [`p${n}`, world.ago(random.int((1 + (n % 20)) * DAY)), ""]),
  );
  await world.addEvents(...fleet);
  for (const [n, events] of fleet.entries()) {
    const inside = events.filter(([, time]) => time >= world.ago(14 * DAY));
    const counted = {
      events: inside.length,
      active_days: new Set(inside.map(([, time]) => Math.floor(time / DAY))).size,
    };
    const quiet = counted.events < 20 || counted.active_days < 5;
    expect(await judge(`p${n}`, { min_events_in_window: 20, min_active_days_in_window: 5 })).toMatchObject(
      quiet ? { decision: "low_activity", ...counted } : { decision: "scan" },
    );
  }
});

test.each([
  ["no row", new Response(""), /not one row/],
  ["a login page", new Response("<html>\n"), /no usable answer/],
  [
    "a row and then an error",
    new Response('{"events":0,"active_days":0}\nCode: 241. DB::Exception: secret. (MEMORY_LIMIT_EXCEEDED)\n'),
    /error 241 \(MEMORY_LIMIT_EXCEEDED\)$/,
  ],
  [
    "an error as a row",
    new Response('{"exception":"Code: 159. DB::Exception: slow. (TIMEOUT_EXCEEDED)"}\n'),
    /error 159/,
  ],
  [
    "an unavailable shard",
    new Response("Code: 279. DB::NetException: down. (ALL_CONNECTION_TRIES_FAILED)", { status: 500 }),
    /error 279/,
  ],
])("%s is a failed read, not a verdict", async (_, answer, message) => {
  world.fault = () => answer;
  await expect(judge("a")).rejects.toThrow(message);
});

test("a profile that breaks at limits or skips shards is overridden, and quoted integers are read", async () => {
  let settings = {};
  world.fault = ({ url }) => {
    settings = Object.fromEntries(url.searchParams);
    return new Response('{"events":"7","active_days":"2"}\n');
  };
  expect(await judge("a")).toMatchObject({ events: 7, active_days: 2 });
  expect(settings).toMatchObject({
    skip_unavailable_shards: "0",
    read_overflow_mode: "throw",
    timeout_overflow_mode: "throw",
    max_rows_to_read: "5000000",
    max_execution_time: "10",
  });
});
