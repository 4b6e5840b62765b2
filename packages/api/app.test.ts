import * as fc from "fast-check";
import sql from "sql-template-tag";
import { beforeEach, describe, expect, test } from "vitest";
import { select, selectionScans } from "../../test/support/demand.ts";
import { range } from "../../test/support/random.ts";
import { useWorld } from "../../test/support/use-world.ts";
import { DAY } from "../runtime/time.ts";
import { createApi } from "./app.ts";

const world = await useWorld();
const { api } = world;
const SCAN = "00000000-0000-4000-8000-000000000000";

test("no route answers without the token, and with none configured every request is refused", async () => {
  const { paths } = (await api("GET", "/openapi.json")).body;
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => [method.toUpperCase(), path.replace(/{\w+}/g, SCAN)]),
  );
  expect(routes).toHaveLength(13);
  const unconfigured = createApi({ ...world.host, env: { ...world.host.env, FORERUNNER_TOKEN: "" } });
  for (const [method, path] of [...routes, ["GET", "/openapi.json"], ["GET", "/unknown"]]) {
    for (const token of ["", "wrong", "undefined"]) {
      expect((await api(method, path, undefined, token)).status).toBe(401);
      expect((await unconfigured.request(path, { method, headers: { authorization: `Bearer ${token}` } })).status).toBe(
        401,
      );
    }
  }
});

describe("projects", () => {
  test("an upsert keeps absent keys, clears null ones, and takes a child before its parent", async () => {
    await api("PUT", "/projects", [
      { id: "c", parent_id: 1 },
      { id: 1, name: "One", parent_id: 1, ai_approved: true, last_engaged_at: "2026-01-01T00:00:00+02:00" },
    ]);
    expect(await api("PUT", "/projects", [{ id: "1", name: null, set_up: true }])).toEqual({
      status: 200,
      body: { upserted: 1 },
    });
    expect(
      await world.rows(
        sql`select id, name, parent_id, ingested_event, ai_approved, set_up, last_engaged_at from projects order by id`,
      ),
    ).toEqual([
      {
        id: "1",
        name: null,
        parent_id: null,
        ingested_event: true,
        ai_approved: true,
        set_up: true,
        last_engaged_at: new Date("2025-12-31T22:00:00Z"),
      },
      {
        id: "c",
        name: null,
        parent_id: "1",
        ingested_event: true,
        ai_approved: false,
        set_up: false,
        last_engaged_at: null,
      },
    ]);
  });

  test.each([
    [{ id: "" }, "1.id"],
    [{ id: "." }, "1.id"],
    [{ id: ".." }, "1.id"],
    [{ id: "x".repeat(129) }, "1.id"],
    [{ id: "x", ai_approved: "yes" }, "1.ai_approved"],
    [{ id: "x", name: "nul\0" }, "1.name"],
    [{ id: "x", last_engaged_at: "0000-01-01T00:00:00Z" }, "1.last_engaged_at"],
    [{ id: "x", ai_aproved: true }, "ai_aproved"],
    [{ id: "x", parent_id: "nobody" }, 'index 1: the parent_id of "x" is "nobody", which is not a project'],
    [{ id: "x", parent_id: "child" }, "only one level"],
    [{ id: "root", parent_id: "new" }, "only one level"],
    [{ id: "new", name: "Twice" }, "also at index 0"],
  ])("%j is refused by name, and nothing is stored", async (bad, message) => {
    await world.addProjects("root", { id: "child", parent_id: "root" });
    expect(await api("PUT", "/projects", [{ id: "new" }, bad])).toEqual({
      status: 400,
      body: { error: expect.stringContaining(message) },
    });
    expect(
      await world.rows(
        sql`select id from projects where parent_id is null union all select 'staged' from staged_projects`,
      ),
    ).toEqual([{ id: "root" }]);
  });

  test("a null approval is no approval", async () => {
    await world.addProjects("a");
    expect(
      (await api("PUT", "/projects", [{ id: "a", ai_approved: null, set_up: null, ingested_event: null }])).status,
    ).toBe(200);
    expect(await world.rows(sql`select ai_approved, set_up, ingested_event from projects`)).toEqual([
      { ai_approved: false, set_up: false, ingested_event: true },
    ]);
  });

  test("what happens between an upsert's staging and its end loses no change and breaks no family", async () => {
    const meanwhile = (other: () => Promise<unknown>) => {
      world.fault = async ({ body }) => {
        if (!body.includes("with added")) return;
        world.fault = undefined;
        await other();
      };
    };
    meanwhile(() => api("PUT", "/projects", [{ id: "a", name: "Theirs", set_up: true }]));
    await api("PUT", "/projects", [{ id: "a", name: "Ours" }, { id: "b" }]);
    expect(await world.rows(sql`select name, set_up from projects where id = 'a'`)).toEqual([
      { name: "Ours", set_up: true },
    ]);
    meanwhile(() => api("DELETE", "/projects/b"));
    expect((await api("PUT", "/projects", [{ id: "b" }, { id: "c", parent_id: "b" }])).status).toBe(400);
    expect(await world.rows(sql`select id from projects`)).toEqual([{ id: "a" }]);
  });

  test("racing upserts neither deadlock nor make two levels", { tags: "race" }, async () => {
    const ids = range(2000).map((id) => ({ id }));
    const answers = await Promise.all([ids, ids.toReversed(), ids].map((all) => api("PUT", "/projects", all)));
    expect(answers.map(({ status }) => status)).toEqual([200, 200, 200]);
    const pairs = range(20).flatMap((n) => [
      [{ id: 2 * n, parent_id: 2 * n + 1 }],
      [{ id: 2 * n + 1, parent_id: 2 * n }],
    ]);
    await Promise.all(pairs.map((pair) => api("PUT", "/projects", pair)));
    expect(await world.rows(sql`select from projects where parent_id is not null`)).toHaveLength(20);
  });

  test("10,000 projects take a handful of requests to Postgres", async () => {
    expect(
      (
        await api(
          "PUT",
          "/projects",
          range(10_000).map((id) => ({ id, name: `Project ${id}` })),
        )
      ).body,
    ).toEqual({ upserted: 10_000 });
    expect(world.calls.filter(({ service }) => service === "postgres")).toHaveLength(3);
  });

  test("a delete leaves no trace of the project, but waits for its children", async () => {
    const id = "a/b c%'";
    const path = `/projects/${encodeURIComponent(id)}`;
    await world.addProjects(id, { id: "child", parent_id: id });
    await world.addEvents(world.activity(id, 200, 4, "error"));
    await world.enable();
    await world.tick(["check", "scan"]);
    const statuses = [];
    for (const target of [path, "/projects/child", path, path]) statuses.push((await api("DELETE", target)).status);
    expect(statuses).toEqual([409, 204, 204, 404]);
    expect(
      await world.rows(
        sql`select from projects union all select from requests union all select from runs union all select from suggestions`,
      ),
    ).toEqual([]);
  });
});

describe("suggestions", () => {
  const read = async (id = "a") => (await api("GET", `/projects/${id}/suggestions`)).body;
  const refresh = async (id = "a") => (await api("POST", `/projects/${id}/suggestions/refresh`)).status;
  beforeEach(async () => {
    await world.addProjects("a", { id: "child", parent_id: "a" });
    await world.addEvents(world.activity("a", 50, 2, "error"));
    await world.enable();
  });

  test("never scanned reads as empty, and an unknown project is a 404", async () => {
    expect(await read()).toEqual({ status: "empty", generated_at: null, notes: null, scanning: false, items: [] });
    expect([(await api("GET", "/projects/x/suggestions")).status, await refresh("x")]).toEqual([404, 404]);
  });

  test("a quiet project shows no items, and a refresh through its child scans it anyway", async () => {
    await refresh();
    await world.drain();
    world.advance(7 * DAY);
    expect(await read()).toMatchObject({ status: "stale", items: [{ id: "error-spikes" }] });
    await world.tick();
    expect(await read()).toMatchObject({ status: "low_activity", items: [] });
    expect(await refresh("child")).toBe(202);
    await world.drain();
    expect(await read("child")).toMatchObject({ status: "fresh", items: [{ id: "error-spikes" }] });
  });

  test("stale marks a fresh project, which is then due after a day", async () => {
    await refresh();
    await world.drain();
    expect((await api("POST", "/projects/a/suggestions/stale")).status).toBe(204);
    expect(await world.standing("a")).toMatchObject({ status: "stale", next_due_at: new Date(world.ago(-DAY)) });
  });

  test("refreshes: one at a time, three a day, and a 409 costs no quota", async () => {
    for (const _ of range(3)) {
      expect((await Promise.all(range(5).map(() => refresh()))).sort()).toEqual([202, 409, 409, 409, 409]);
      await world.drain();
    }
    expect(await refresh()).toBe(429);
    world.advance(DAY);
    expect(await refresh()).toBe(202);
  });

  test.each([
    ["off", () => world.set({ enabled: false })],
    ["unapproved", () => world.addProjects({ id: "a", ai_approved: false })],
    ["blocklisted", () => world.set({ team_blocklist: ["child"] })],
  ])("a refresh is forbidden when %s", async (_, close) => {
    await close();
    expect([await refresh(), await world.held("scan")]).toEqual([403, 0]);
  });

  test("a refresh that SQS refuses is accepted, and sent by the next sweep", async () => {
    world.cut("sqs");
    expect(await refresh()).toBe(202);
    world.fault = undefined;
    await world.tick(["scan"]);
    expect((await read()).status).toBe("fresh");
  });
});

test("the selection is paged, never scanned for, and never mixed", async () => {
  expect((await api("GET", "/warming/selection")).body).toMatchObject({ selected_at: null, selection: [] });
  await world.addLog(...range(5).map((n) => world.runs(n + 1, { kind: "WebQ" }, 2)));
  await select(world);
  const first = (await api("GET", "/warming/selection?limit=3")).body;
  const second = (await api("GET", `/warming/selection?limit=3&cursor=${first.next_cursor}`)).body;
  expect([...first.selection, ...second.selection]).toMatchObject(
    range(5).map((n) => ({ project_id: String(n + 1), demand: 2, query: { kind: "WebQ" } })),
  );
  expect([second.next_cursor, selectionScans(world)]).toEqual([null, 1]);
  await select(world, { refresh: true });
  expect((await api("GET", `/warming/selection?cursor=${first.next_cursor}`)).status).toBe(409);
});

test.each([
  ["PUT", "/projects", "{", 400, "body"],
  ["PUT", "/projects", {}, 400, "array"],
  ["PUT", "/projects", `"${"x".repeat(4_000_000)}"`, 413, "4000000 bytes"],
  ["POST", `/scans/${SCAN}/result`, {}, 400, "items"],
  ["POST", `/scans/${SCAN}/result`, { items: [] }, 404, "scan"],
  ["POST", "/scans/7/result", { items: [] }, 400, "id"],
  ["GET", "/projects/%00/suggestions", undefined, 400, "id"],
  ["POST", "/projects/a/suggestions/%00/dismiss", undefined, 400, "item"],
  ["GET", "/warming/selection?limit=0", undefined, 400, "limit"],
  ["GET", "/warming/selection?cursor=x", undefined, 400, "cursor"],
])("a malformed request names its field: %s %s (%#)", async (method, path, body, status, field) => {
  expect(await api(method, path, body)).toEqual({ status, body: { error: expect.stringContaining(field) } });
});

test("no body makes a 500", async () => {
  const text = fc.string({ unit: fc.integer({ min: 0, max: 0xffff }).map((code) => String.fromCharCode(code)) });
  const time = fc.date({ noInvalidDate: true }).map((date) => date.toISOString());
  const project = fc.record(
    { id: fc.oneof(text, fc.double()), name: text, parent_id: fc.jsonValue(), last_engaged_at: time },
    { requiredKeys: ["id"] },
  );
  await fc.assert(
    fc.asyncProperty(fc.oneof(fc.jsonValue(), fc.array(project, { maxLength: 2 })), async (body) => {
      expect([200, 400]).toContain((await api("PUT", "/projects", JSON.stringify(body))).status);
    }),
    { seed: 1, numRuns: 200 },
  );
});

test("with Postgres down the answer is a 503", async () => {
  world.cut("postgres");
  expect((await api("GET", "/projects/a/suggestions")).status).toBe(503);
});

test("a Postgres that stalls is given up", async () => {
  const stalling = createApi({ ...world.host, env: { ...world.host.env, FORERUNNER_DATABASE_SECONDS: "0.2" } });
  world.fault = () => new Promise(() => {});
  const headers = { authorization: `Bearer ${world.host.env.FORERUNNER_TOKEN}` };
  for (const [method, path] of [
    ["GET", "suggestions"],
    ["POST", "suggestions/stale"],
  ]) {
    const answer = await stalling.request(`/projects/a/${path}`, { method, headers });
    expect([answer.status, (await answer.json()).error]).toEqual([503, expect.stringContaining("no answer in time")]);
  }
});
