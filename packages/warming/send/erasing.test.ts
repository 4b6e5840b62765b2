import { gunzipSync } from "node:zlib";
import sql, { raw } from "sql-template-tag";
import { expect, test } from "vitest";
import { select } from "../../../test/support/demand.ts";
import { range } from "../../../test/support/random.ts";
import { usePasses } from "../../../test/support/use-passes.ts";
import { HOUR, MINUTE } from "../../runtime/time.ts";
import { readSettings } from "../../settings/store.ts";
import { explainWarming } from "./explain.ts";

const { world, application, pass, planNext, lastPass } = await usePasses();
const SECRET = "text-of-the-deleted";
const addDemand = () =>
  world.addLog(
    ...["gone", "kept"].flatMap((id) =>
      range(3).map((n) =>
        world.runs(id, { kind: "WebQ", n, filter: id === "gone" ? SECRET : "text-of-the-kept" }, 2, {
          at: world.ago(2 * HOUR),
        }),
      ),
    ),
  );

/** Everything that Forerunner stores, serves or has sent, by where it is. */
async function everywhere(project: string) {
  const tables = await world.rows(sql`select tablename from pg_tables where schemaname = 'public'`);
  const keys = (await world.redis.command("KEYS", "*")) as string[];
  const values = (await Array.fromAsync(keys, (key) => world.redis.command("GET", key))) as string[];
  const settings = await readSettings(world.db);
  return {
    postgres: JSON.stringify(
      await Array.fromAsync(tables, ({ tablename }) => world.rows(raw(`select * from ${tablename}`))),
    ),
    redis: values.map((value) => (value.startsWith("{") ? value : gunzipSync(Buffer.from(value, "base64")))).join(),
    api: JSON.stringify(await world.api("GET", "/warming/selection")),
    explain: JSON.stringify(await explainWarming(world.host, world.db, settings, project)),
    application: JSON.stringify(application.requests),
  };
}
const holding = async (text: string) =>
  Object.entries(await everywhere(text === SECRET ? "gone" : "kept")).flatMap(([place, all]) =>
    all.includes(text) ? place : [],
  );

/** The selector and a pass, in the last of these hours. */
async function hours(count: number) {
  world.advance((count - 1) * HOUR);
  await world.fire("selector");
  await pass(20);
}

async function warmBoth() {
  // Neither the selection's age nor the lookback would remove it.
  await world.set({ WEB_ANALYTICS_WARMING_DAYS: 1, WEB_ANALYTICS_WARMING_SELECTION_TTL_SECONDS: 604_800 });
  await addDemand();
  await pass(20);
}

test("a deleted project is gone at once, even if it was never registered", async () => {
  await warmBoth();
  await planNext();
  expect(await holding(SECRET)).toEqual(["postgres", "redis", "api", "explain", "application"]);

  expect((await world.api("DELETE", "/projects/gone")).status).toBe(404);
  application.requests = [];
  expect(await holding(SECRET)).toEqual(["redis"]);
  await world.runUntil(world.ago(-20 * MINUTE));
  expect(await holding(SECRET)).toEqual(["redis"]);
  expect(await lastPass()).toMatchObject({ warmed: 3, project_gone: 3, pending: 0 });
});

test("a deleted project is erased within a day, also with more of its requests in the log", {
  tags: "slow",
}, async () => {
  await world.addProjects("gone");
  await warmBoth();
  expect((await world.api("DELETE", "/projects/gone")).status).toBe(204);
  application.requests = [];

  await hours(13);
  await addDemand();
  await hours(2);
  await planNext();
  expect(await holding(SECRET)).toEqual([]);
  expect(await holding("text-of-the-kept")).toHaveLength(5);
});

test("registering a deleted project brings it back", async () => {
  await world.api("DELETE", "/projects/gone");
  await world.addProjects("gone");
  await world.addLog(world.runs("gone", { kind: "WebQ" }, 2, { at: world.ago(0) }));
  expect(await select(world)).toMatchObject([{ project_id: "gone" }]);
});

test("a deletion that is refused forgets nothing", async () => {
  await world.addProjects("gone", { id: "child", parent_id: "gone" });
  await addDemand();
  await planNext();
  expect((await world.api("DELETE", "/projects/gone")).status).toBe(409);
  await world.runUntil(world.ago(-20 * MINUTE));
  expect(await lastPass()).toMatchObject({ warmed: 6 });
});

test("a deletion stops a warmer that is at work on the project", async () => {
  await world.addLog(...range(20).map((n) => world.runs("gone", { kind: "WebQ", n }, 2, { ms: 6000 })));
  application.msOf = () => 6000;
  application.misbehave = async () => void (await world.api("DELETE", "/projects/gone"));
  await pass(20);
  expect(application.requests).toHaveLength(2);
});

test("erasing goes on while warming is off", async () => {
  await warmBoth();
  await world.set({ WEB_ANALYTICS_WARMING_ENABLED: false });
  await world.api("DELETE", "/projects/gone");
  world.advance(13 * HOUR);
  await world.fire("selector");
  expect(await holding(SECRET)).toEqual(["application"]);
});
