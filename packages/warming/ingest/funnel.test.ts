import { expect, test } from "vitest";
import { randomLog, select } from "../../../test/support/demand.ts";
import { seeded } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { DAY, HOUR } from "../../runtime/time.ts";
import { readSettings } from "../../settings/store.ts";
import { explainWarming } from "../send/explain.ts";
import { traceFunnel } from "./funnel.ts";

const world = await useWorld();
const WEB = { kind: "WebQ", filter: "tenant-text" };
const commented = (comment: string) => world.runs(0, {}, 2).map((row) => ({ ...row, comment }));
const funnel = async () => traceFunnel(await world.reader(), await readSettings(world.db), world.time);

test.each([
  [() => [], /log is empty/],
  [
    () => world.runs(1, WEB, 2, { at: world.ago(20 * DAY) }),
    /last is from 2026-02-24 .* add --now 2026-02-24T12:00:00/,
  ],
  [
    () => world.runs(1, WEB, 2, { at: world.ago(-6 * HOUR) }),
    /2 rows are dated up to 6 hours after now.*local time zone/,
  ],
  [() => world.runs(1, WEB, 2).map((row) => ({ ...row, type: "QueryStart" })), /QueryFinish/],
  [() => commented("dashboard"), /No query has a JSON log_comment/],
  [() => commented('{"site_id":4}'), /No comment has a project in "team_id".*--application/],
  [() => commented('{"team_id":4}'), /No such comment has a query/],
  [() => world.runs(1, { kind: "Trends" }, 2), /QUERY_KIND_PREFIX/],
  [() => world.runs(1, WEB, 2, { request_name: "forerunner" }), /our own warms/],
  [() => world.runs(1, WEB, 2, { kind: "temporal" }), /tag.ignore/],
  [() => world.runs(1, WEB, 1), /No shape was asked for 2 times/],
])("an empty selection names its cause: %#", { tags: "slow" }, async (rows, advice) => {
  await world.addLog(rows());
  expect([await select(world), (await funnel()).advice]).toEqual([[], expect.stringMatching(advice)]);
});

test("it counts what each filter leaves, and gives the comments' field names but no value", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_BLOCKLIST: ["2"] });
  await world.addLog(
    world.runs(1, WEB, 1, { at: world.ago(20 * DAY) }),
    commented(""),
    commented('{"org":{"id":"tenant-text"}}'),
    world.runs(1, WEB, 1),
    world.runs(2, WEB, 4),
  );
  const found = await funnel();
  expect(found.steps.map(({ rows }) => rows)).toEqual([10, 9, 9, 7, 5, 5, 5, 5, 5, 1]);
  expect(found.fields).toEqual(["org", "org.id", "query", "query.filter", "query.kind", "team_id"]);
  expect(JSON.stringify(found)).not.toContain("tenant-text");
});

test("each project that is not selected has its own reason", async () => {
  await world.addLog(
    world.runs("top", WEB, 9),
    world.runs("cut", WEB, 3),
    world.runs("rare", WEB, 1),
    world.runs("jobs", WEB, 5, { kind: "temporal" }),
    world.runs("barred", WEB, 20),
  );
  const settings = await world.set({
    WEB_ANALYTICS_WARMING_MAX_SHAPES: 1,
    WEB_ANALYTICS_WARMING_BLOCKLIST: ["barred"],
  });
  await select(world);
  const reasons = await Array.fromAsync(
    ["top", "cut", "rare", "jobs", "barred", "absent"],
    async (id) => (await explainWarming(world.host, world.db, settings, id)).reason,
  );
  expect(reasons).toEqual([
    null,
    ...[
      /selection is full: it keeps the 1 shape in most demand/,
      /under the minimum of 2/,
      /tag.ignore/,
      /BLOCKLIST/,
      /no request of this project/,
    ].map((text) => expect.stringMatching(text)),
  ]);
});

test("what passes its last step is what a selection counts as requests", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_BLOCKLIST: ["2"], WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT: 1 });
  // A replica's copy of a row is one request, and the funnel counts rows.
  const rows = new Set(randomLog(seeded("funnel"), 400, world.ago(20 * DAY), world.ago(-DAY)));
  const odd = ["", "[]", '{"team_id":1}', '{"team_id":"","query":{"kind":"WebQ"}}', '{"team_id":1,"query":null}'];
  await world.addLog([...rows], ...odd.map(commented), world.runs("x".repeat(129), WEB, 2), world.runs(0, WEB, 2));
  const demand = (await select(world)).reduce((sum, entry) => sum + entry.demand, 0);
  expect([demand > 50, (await funnel()).steps.at(-1).rows]).toEqual([true, demand]);
});
