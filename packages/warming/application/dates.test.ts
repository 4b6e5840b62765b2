// Dates that move, from the log to the warm that is sent.
import * as fc from "fast-check";
import sql from "sql-template-tag";
import { beforeEach, expect, test } from "vitest";
import { localDay, SPELLINGS } from "../../../test/judge/ranges.ts";
import { select } from "../../../test/support/demand.ts";
import { datedProfile, SILENT_PROFILE } from "../../../test/support/judged.ts";
import { range } from "../../../test/support/random.ts";
import { usePasses } from "../../../test/support/use-passes.ts";
import { DAY, HOUR, MINUTE } from "../../runtime/time.ts";
import { readSettings } from "../../settings/store.ts";
import { dayOf } from "../forecast/history.ts";
import { movingFields, unroundedShare } from "../ingest/date-fields.ts";
import { readTrace } from "../ingest/trace.ts";
import { readPayoff } from "../payoff/payoff.ts";
import { explainWarming } from "../send/explain.ts";
import { moveDates } from "./dates.ts";

const { world, application, pass, manual } = await usePasses();
const DATED = datedProfile("range", "filters.0.between");
beforeEach(() => world.configure({ ...application.env, ...DATED }));

const dateOf = (time: number) => new Date(time).toISOString().slice(0, 10);
const week = (time: number, back = 0) => [dateOf(time - (6 + back) * DAY), dateOf(time - back * DAY)];
/** One request a day at this hour, up to yesterday. */
const daily = (project: string, query: (at: number) => object, days = 10, tags = {}) =>
  range(days).flatMap((day) => {
    const at = world.ago((day + 1) * DAY);
    return world.runs(project, query(at), 1, { at, ms: 3000, ...tags });
  });
const selected = async () =>
  Object.fromEntries((await select(world, { refresh: true })).map((one) => [one.project_id, [one.demand, one.query]]));

const request = fc.record({
  spelling: fc.constantFrom(...Object.keys(SPELLINGS)),
  zone: fc.constantFrom(-11, -5, 0, 5.5, 13),
  back: fc.constantFrom(0, 7, 365),
  indent: fc.constantFrom(0, 1),
  elsewhere: fc.oneof(
    fc.string(),
    fc.constantFrom("/blog/2026-03-10", "2020-02-29", 1773100800, '"range": "2026-03-10"'),
  ),
});

/** The text that an application sends at a time. Its number is spelt as JSON.stringify would not. */
function textAt(at: number, { spelling, zone, back, indent, elsewhere }) {
  const last = localDay({ at, zone }) - back;
  const query = { elsewhere, limit: 0, range: SPELLINGS[spelling](last - 6, last, zone), nested: { range: elsewhere } };
  return JSON.stringify(query, null, indent)
    .replaceAll("\n", "")
    .replace(/"limit": ?0/, '"limit":1.0');
}

test("a moved text is, byte for byte, what the application sends that many days later", async () => {
  const times = fc.integer({ min: 1.6e9, max: 1.9e9 });
  await fc.assert(
    fc.asyncProperty(request, times, fc.integer({ min: 0, max: 90 }), (asked, at, days) => {
      expect(moveDates(textAt(at, asked), ["range"], dayOf(at), dayOf(at) + days)).toBe(
        textAt(at + days * 86_400, asked),
      );
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("from a log, each warm is byte for byte what its application would send today", async () => {
  const requests = await fc.sample(request, { seed: 2, numRuns: 40 });
  const now = Number(world.time) / 1000;
  const rows = requests.flatMap((asked, project) =>
    range(3).map((day) => {
      const at = now - (day + 1) * 86_400;
      const comment = `{"team_id":${project},"query":${textAt(at, asked)}}`;
      return { id: `${project} ${day}`, time: at * 1000, comment, ms: 3000 };
    }),
  );
  await world.addLog(rows);
  await manual();
  expect(application.requests.length).toBe(40);
  for (const { project, text } of application.requests)
    expect(text).toContain(`"query":${textAt(now, requests[project])},`);
});

test("this week and the one before move, a fixed range stays, and so does a date that the profile does not list", async () => {
  const fixed = week(world.ago(4 * DAY));
  const page = `/blog/${dateOf(world.ago(3 * DAY))}`;
  const queries = {
    week: (at: number) => ({ range: week(at), page }),
    before: (at: number) => ({ range: week(at, 7) }),
    nested: (at: number) => ({ filters: [{ between: week(at) }] }),
    constant: (at: number) => ({
      range: ["2008-01-01", 1e9, dateOf(at).replaceAll("-", ""), `${at - (at % DAY)}000000`],
    }),
    fixed: () => ({ range: fixed }),
  };
  await world.addLog(
    ...Object.entries(queries).map(([project, query]) => daily(project, query)),
    // Another fixed range, which stands where the first did a week later.
    daily("fixed", () => ({ range: week(world.ago(11 * DAY)) }), 9),
    daily("unlisted", (at) => ({ range: week(at), today: dateOf(at) })),
  );
  const { fixed: _, ...moved } = await selected();
  const today = (project: string) => [10, JSON.stringify(queries[project](Number(world.time)))];
  expect(moved).toEqual({
    week: today("week"),
    before: today("before"),
    nested: today("nested"),
    constant: today("constant"),
  });
  expect((await select(world)).filter(({ project_id }) => project_id === "fixed")).toMatchObject([
    { demand: 10, query: JSON.stringify({ range: fixed }) },
    { demand: 9 },
  ]);
  const span = [world.ago(14 * DAY) / 1000, world.ago(0) / 1000];
  const trace = await readTrace(await world.reader(SILENT_PROFILE), span);
  expect([movingFields(trace), unroundedShare(trace)]).toEqual([["filters.0.between", "range", "today"], 0]);
});

test("a query whose dates move has one text, and a profile that gains dates keeps the history that the log has lost", async () => {
  await world.addLog(
    daily("moves", (at) => ({ range: week(at) })),
    daily("stays", () => ({ range: "-7d" })),
  );
  world.configure(SILENT_PROFILE);
  expect(Object.keys(await selected())).toEqual(["stays"]);
  expect(await world.rows(sql`select from demand_texts where project_id = 'moves'`)).toHaveLength(1);

  await world.clickhouse("TRUNCATE TABLE query_log");
  world.configure(DATED);
  expect((await selected()).moves).toEqual([10, JSON.stringify({ range: week(Number(world.time)) })]);
});

test("the first request of a new day is a hit, though yesterday's result is still fresh, and its read is counted", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_MIN_CHANCE: 0.05, WEB_ANALYTICS_WARMING_FRESH_SECONDS: 7200 });
  Object.assign(application, { freshMs: 2 * HOUR, logsHits: true });
  world.time = new Date("2026-03-16T00:30:00Z");
  const query = (at: number) => ({ range: week(at) });
  await world.addLog(daily("acme", query), daily("acme", query, 10, { cache_hit: true }));
  world.time = new Date("2026-03-15T23:40:00Z");
  await application.ask("acme", query(Number(world.time)), { ms: 3000 });
  // Made yesterday, with yesterday's dates.
  await select(world);

  expect(await pass()).toMatchObject({ warmed: 1 });
  world.advance(10 * MINUTE);
  expect(await application.ask("acme", query(Number(world.time)))).toBe(true);
  const { shapes } = await explainWarming(world.host, world.db, await readSettings(world.db), "acme");
  expect(shapes[0].variants).toMatchObject([{ query: JSON.stringify(query(Number(world.time))), outcome: "warmed" }]);

  world.configure(DATED);
  world.advance(3 * HOUR);
  await world.fire("warmPlanner");
  expect((await readPayoff(world.db, 1, world.time)).total.measured).toMatchObject({
    read: 1,
    waiting_saved_seconds: 3,
  });
});
