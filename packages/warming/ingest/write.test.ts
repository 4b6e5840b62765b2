// The store on Postgres alone.
import { createHash } from "node:crypto";
import sql from "sql-template-tag";
import { describe, expect, test } from "vitest";
import { demandOf, storedCounts } from "../../../test/support/demand.ts";
import { range, seeded } from "../../../test/support/random.ts";
import { usePostgres } from "../../../test/support/use-postgres.ts";
import { WARMING_TERMS } from "../../runtime/postgres.ts";
import { DAY, HOUR } from "../../runtime/time.ts";
import { forgetProject } from "../send/variants.ts";
import { readWarmingSettings } from "../settings.ts";
import { noteDeletion } from "./deleted.ts";
import { describeBinding, limitsInForce, PROJECT_LIMITS, readBinding, TEXT_OVERHEAD } from "./limits.ts";
import { markSlices, readExtent } from "./slices.ts";
import { sweepDemand } from "./store.ts";
import { storeDemand } from "./write.ts";

const postgres = await usePostgres();
const db = postgres.db.with(WARMING_TERMS);
const store = { db, scope: "a", dates: [] };
const asked = (query: string, count = 1, ago = HOUR) => range(count).map(() => ({ query, time: postgres.ago(ago) }));
const write = (project: string, requests, limits = PROJECT_LIMITS, into = store) =>
  storeDemand(into, limits, [demandOf(project, requests)]);
/** "project query count" for each slice. A query whose text has gone is empty. */
const held = async (from = store) =>
  Object.entries(await storedCounts(from))
    .map(([key, count]) => key.replace(/\d+$/, `${count}`))
    .sort();

async function writersLoseNothing(seed: number) {
  const random = seeded(seed);
  const requests = range(120).map((n) => ({
    project: `${seed}-${random.int(3)}`,
    query: `q${random.int(4)}`,
    time: postgres.ago(n * 900_000),
    writer: random.int(4),
  }));
  const readBy = (writer) => {
    const seen = requests.filter((request) => request.writer === writer || random.chance(0.2));
    return Array.from(
      Map.groupBy(seen, ({ project }) => project),
      ([project, own]) => demandOf(project, own),
    );
  };
  const scoped = { ...store, scope: `${seed}` };
  await Promise.all(range(4).map((writer) => storeDemand(scoped, PROJECT_LIMITS, readBy(writer))));
  expect(await storedCounts(scoped), `seed ${seed}`).toEqual(
    Object.fromEntries(requests.map(({ project, query, time }) => [`${project} ${query} ${time / 900_000}`, 1])),
  );
}

test("writers of the same days at once lose nothing, and count nothing twice", () => writersLoseNothing(0));

test("nor do they on a server", { tags: "race" }, async () => {
  for (const seed of range(15)) await writersLoseNothing(seed);
});

test("a write that races with a deletion leaves nothing behind", { tags: "race" }, async () => {
  for (const round of range(40)) {
    async function remove() {
      for (const _ of range(round % 8)) await db.run(sql`select`);
      await noteDeletion(db, `p${round}`, postgres.time);
      await forgetProject(db, `p${round}`);
    }
    await Promise.all([write(`p${round}`, asked("q")), remove()]);
  }
  expect(
    await postgres.rows(sql`select project_id from demand_days union select project_id from demand_texts`),
  ).toEqual([]);
});

describe("a project's limits", () => {
  const twoTexts = { ...PROJECT_LIMITS, texts: 2 * (1 + TEXT_OVERHEAD) };

  test("the least requested text goes, its count stays, and more requests win it back", async () => {
    await write("1", [...asked("a", 4), ...asked("b", 2), ...asked("c", 1)], twoTexts);
    expect(await held()).toEqual(["1  1", "1 a 4", "1 b 2"]);
    await write("1", asked("c", 2, 0), twoTexts);
    expect(await held()).toEqual(["1  2", "1 a 4", "1 c 1", "1 c 2"]);
  });

  test("a day keeps the counts of the most requested queries", async () => {
    await write("1", [...asked("a", 1), ...asked("b", 3), ...asked("c", 2)], { ...PROJECT_LIMITS, day: 150 });
    expect(await held()).toEqual(["1 b 3", "1 c 2"]);
  });

  test("a limit is reported for the project that lost something, until the day after", async () => {
    await write("over", [...asked("a"), ...asked("b"), ...asked("c")], twoTexts);
    for (const _ of range(2)) await write("just under", [...asked("a"), ...asked("b")], twoTexts);
    expect(await readBinding(db, postgres.time)).toEqual({ is_full: false, trimmed_projects: ["over"] });
    postgres.advance(2 * DAY);
    expect(describeBinding(await readBinding(db, postgres.time))).toBeUndefined();
  });
});

test("a full store holds each project to an even share, which costs a small one nothing", async () => {
  const noise = (n) => createHash("shake256", { outputLength: 500 }).update(`${n}`).digest("hex");
  const large = range(200).flatMap((n) => asked(noise(n)));
  await write("large", large);
  await write("small", asked("a"));
  expect(await limitsInForce(db, 1_000_000)).toEqual(PROJECT_LIMITS);
  expect(describeBinding(await readBinding(db, postgres.time, 100_000))).toContain("an even share");

  const limits = await limitsInForce(db, 100_000);
  await write("large", asked("new", 1, 0), limits);
  await write("small", asked("b", 1, 0), limits);
  const [{ bytes }] = await postgres.rows(sql`select sum(octet_length(text))::int as bytes from demand_texts`);
  expect(bytes).toBeLessThan(50_000);
  expect((await held()).filter((line) => line.startsWith("small"))).toEqual(["small a 1", "small b 1"]);
});

test.each([
  [14, ["1 new 1", "1 old 1"]],
  [70, ["1 new 1", "1 old 1", "1 older 1"]],
])("with DAYS at %i, each scope keeps that or 8 weeks", async (days, kept) => {
  await postgres.set({ WEB_ANALYTICS_WARMING_DAYS: days });
  const scopes = [store, { ...store, scope: "b" }];
  const requests = [...asked("new"), ...asked("old", 1, 56 * DAY), ...asked("older", 1, 57 * DAY)];
  for (const scoped of scopes) await write("1", [...requests, ...asked("oldest", 1, 71 * DAY)], PROJECT_LIMITS, scoped);
  await sweepDemand(db, await readWarmingSettings(db), postgres.time);
  for (const scoped of scopes) expect(await held(scoped)).toEqual(kept);
  expect(await postgres.rows(sql`select from demand_texts`)).toHaveLength(2 * kept.length);
});

test("a text lasts as long as its latest request, in whatever order they were read", async () => {
  for (const days of [60, 1, 59]) await write("1", asked("a", 1, days * DAY));
  await sweepDemand(db, await readWarmingSettings(db), postgres.time);
  expect(await held()).toEqual(["1 a 1"]);
});

describe("the store's extent", () => {
  const now = () => postgres.ago(0) / 1000;
  const extentAfter = async (slicesAgo: number[], checked_at: number) => {
    const slices = slicesAgo.map((ago) => ({ slice: now() - ago * 900, log_rows: 0, checked_at, flaws: {} }));
    await markSlices(store, slices);
    return readExtent(store, now() - 4 * 900, postgres.time);
  };

  test("it is complete up to a quarter of an hour before its last read", async () => {
    expect(await extentAfter(range(5), now())).toMatchObject({ completeUntil: now() - 900, unreadSeconds: 0 });
  });

  test("it is not complete beyond a gap", async () => {
    expect(await extentAfter([0, 1, 2, 4], now())).toMatchObject({ completeUntil: now() - 2700, unreadSeconds: 900 });
  });

  test("a check from the future counts as a read, but never as a complete one", async () => {
    expect(await extentAfter(range(5), now() + 600)).toMatchObject({
      completeUntil: now() - 3600,
      readUntil: now(),
      unreadSeconds: 0,
    });
  });
});
