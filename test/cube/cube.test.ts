// The recipe's files, as they are, in the real Cube, with Cube's own client as the page.
import { fork } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import cubeClient from "@cubejs-client/core";
import { SignJWT } from "jose";
import { afterAll, beforeEach, expect, test } from "vitest";
import { connectApplication } from "../../packages/warming/application/warm.ts";
import { forerunner } from "../support/cli.ts";
import { NODE_COMPILE_CACHE } from "../support/processes.ts";
import { freePort } from "../support/served.ts";
import { useWorld } from "../support/use-world.ts";

const world = await useWorld();
const SECRET = "the-secret-that-cube-has-always-had";
const PAGE = { measures: ["visits.count"], dimensions: ["visits.page"], order: { "visits.page": "asc" } };
const TTL_MS = 6 * 3_600_000;

const cwd = mkdtempSync(join(tmpdir(), "forerunner-"));
cpSync("examples/cube", cwd, { recursive: true });
symlinkSync(resolve("test/cube/node_modules"), join(cwd, "node_modules"));
afterAll(() => rmSync(cwd, { recursive: true }));

const tokenFor = (claims: object, secret = SECRET) =>
  new SignJWT(claims).setProtectedHeader({ alg: "HS256" }).sign(Buffer.from(secret));

async function startCube(more: object) {
  const [port, clickhouse] = [await freePort(), new URL(world.host.env.CLICKHOUSE_URL)];
  const env = {
    NODE_COMPILE_CACHE,
    PORT: port,
    NODE_ENV: "production",
    CUBEJS_TELEMETRY: "false",
    CUBEJS_API_SECRET: SECRET,
    CUBEJS_CACHE_AND_QUEUE_DRIVER: "memory",
    CUBEJS_TESSERACT_SQL_PLANNER: "false",
    CUBEJS_DB_TYPE: "clickhouse",
    CUBEJS_DB_HOST: clickhouse.hostname,
    CUBEJS_DB_PORT: clickhouse.port,
    CUBEJS_DB_USER: clickhouse.username,
    CUBEJS_DB_PASS: clickhouse.password,
    CUBEJS_DB_NAME: world.database,
    ...more,
  };
  const child = fork(resolve("test/cube/start.cjs"), { cwd, env, execArgv: [], stdio: [0, "ignore", 2, "ipc"] });
  afterAll(() => void child.kill("SIGKILL"));
  await Promise.race([once(child, "message"), once(child, "exit")]);
  expect(child.exitCode).toBeNull();
  const url = `http://127.0.0.1:${port}/cubejs-api`;
  return {
    url,
    /** Gives the rows, as text. */
    async open(claims: object, query: object = PAGE, secret = SECRET) {
      const result = await cubeClient(await tokenFor(claims, secret), { apiUrl: `${url}/v1` }).load(query);
      const rows = result.serialize().loadResponse.results.flatMap(({ data }) => data);
      return rows.map((row) => Object.values(row).join(" ")).join();
    },
    async setClock(behindMs: number) {
      world.time = new Date(Date.now() - behindMs);
      child.send({ behindMs });
      await once(child, "message");
    },
  };
}

// Their caches outlast a test, so each test asks for something of its own.
const [cube, readOnlyCube] = await Promise.all([
  startCube({ CUBEJS_REFRESH_KEY_LOCAL_TIME: "true" }),
  startCube({ CUBEJS_DB_CLICKHOUSE_READONLY: "true" }),
]);

beforeEach(async () => {
  await world.clickhouse(`
    CREATE OR REPLACE TABLE visits ENGINE = Memory AS
    SELECT *, toDateTime('2026-03-02 12:00:00') AS time FROM values('tenant String, page String',
      ('acme', '/a'), ('acme', '/internal/a'), ('zeta', '/z'), ('zeta', '/z'), ('zeta', '/internal/z'))`);
  const APPLICATION_JSON = readFileSync("examples/cube/profile.json", "utf8");
  world.configure({ APPLICATION_JSON, WARM_URL: `${cube.url}/v1/load`, WARM_TOKEN: SECRET });
  await cube.setClock(TTL_MS);
});

const computed = () => world.reads("visits AS").length;
const tagged = async () => Number(await world.clickhouse("SELECT count() FROM query_log WHERE log_comment != ''"));
// Cube waits in real time, so a single warm does too.
const realSleep = (ms: number, signal?: AbortSignal) => sleep(ms, undefined, { signal }).catch(() => {});
const warm = (tenant: string, body: object, force = false) =>
  connectApplication({ ...world.host, sleep: realSleep })(
    { project_id: tenant, query: JSON.stringify({ role: "admin", body }), force },
    () => true,
  );
const ACME = { tenant: "acme", role: "admin" };
const ACME_ROWS = "/a 1,/internal/a 1";

test("after its cache has expired, a warm spares each tenant and role their query, and each sees only their own rows", async () => {
  const users = ["acme", "zeta"].flatMap((tenant) => ["admin", "viewer"].map((role) => ({ tenant, role })));
  const openAll = () => Array.fromAsync(users, (user) => cube.open(user));
  const OWN_ROWS = [ACME_ROWS, "/a 1", "/internal/z 1,/z 2", "/z 2"];
  expect(await openAll()).toEqual(OWN_ROWS);
  expect(await openAll()).toEqual(OWN_ROWS);
  expect(computed()).toBe(4);
  await expect(cube.open(ACME, PAGE, "another secret")).rejects.toMatchObject({ status: 403 });

  await cube.setClock(0);
  await world.set({ WEB_ANALYTICS_WARMING_ENABLED: true, WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT: 1 });
  expect(await forerunner(["warm"], world.commandEnv())).toMatchObject({ status: 0 });
  await world.drain(["warm"]);
  expect((await forerunner(["status", "--json"], world.commandEnv())).json().last_pass).toMatchObject({
    warmed: 4,
    failed: 0,
  });
  expect(Number(await world.clickhouse("SELECT count() FROM query_log WHERE log_comment LIKE '%forerunner%'"))).toBe(4);

  expect(await openAll()).toEqual(OWN_ROWS);
  expect(computed()).toBe(8);
  expect(world.logs.join()).not.toMatch(new RegExp(`${SECRET}|eyJ`));
});

const during = (dates: object) => ({
  measures: ["visits.count"],
  timeDimensions: [{ dimension: "visits.time", granularity: "day", ...dates }],
});
const MARCH = ["2026-03-01", "2026-03-31"];

test.each([
  ["compares two ranges", during({ compareDateRange: [["2026-02-01", "2026-02-28"], MARCH] })],
  ["blends two queries", [1, 2].map((limit) => ({ ...during({ dateRange: MARCH }), limit }))],
])("a page that %s is warmed as it was logged, and is then a hit", async (_, page) => {
  await cube.open(ACME, page);
  const logged = await world.clickhouse("SELECT any(log_comment) FROM query_log FORMAT TSVRaw");
  await cube.setClock(0);
  expect(await warm("acme", JSON.parse(logged).query.body)).toEqual({ kind: "warmed" });
  expect(computed()).toBe(4);
  await cube.open(ACME, page);
  expect(computed()).toBe(4);
});

test.each([
  ["an expired result", false, 101],
  ["a fresh result, by force,", true, 102],
])("a slow warm of %s is pending until it is computed, and is computed once", async (_, force, limit) => {
  const page = { ...PAGE, limit };
  if (force) await cube.setClock(0);
  await cube.open(ACME, page);
  await cube.setClock(0);
  await world.clickhouse("INSERT INTO visits (tenant, page) VALUES ('acme', '/a')");
  let isComputed = false;
  world.fault = async ({ body, pass }) => {
    if (!body.includes("visits AS")) return undefined;
    await sleep(1500);
    const answer = await pass();
    isComputed = true;
    return answer;
  };
  expect(await warm("acme", page, force)).toEqual({ kind: "warmed" });
  expect(isComputed).toBe(true);
  expect(await cube.open(ACME, page)).toBe("/a 2,/internal/a 1");
  expect(computed()).toBe(2);
});

test("a GraphQL query is answered, and is not tagged", async () => {
  const answer = await fetch(`${cube.url}/graphql`, {
    method: "POST",
    headers: { authorization: await tokenFor(ACME), "content-type": "application/json" },
    body: JSON.stringify({ query: "{ cube { visits { count } } }" }),
  });
  expect(await answer.json()).toMatchObject({ data: { cube: [{ visits: { count: 2 } }] } });
  expect(await tagged()).toBe(0);
});

test("with readonly = 2 a query is tagged, and the lookup of its refresh key is not", async () => {
  world.userProfile = "readonly=2";
  expect(await readOnlyCube.open(ACME)).toBe(ACME_ROWS);
  expect(world.reads("refresh_key")).not.toEqual([]);
  expect(await tagged()).toBe(1);
});

test("with readonly = 1, which forbids the tag, a query is answered untagged", async () => {
  world.userProfile = "readonly=1";
  expect(await readOnlyCube.open(ACME, { ...PAGE, limit: 201 })).toBe(ACME_ROWS);
  expect(await tagged()).toBe(0);
});

test("a query is answered when a proxy refuses the length of its tag", async () => {
  world.fault = ({ url }) => (url.search.length > 8192 ? new Response("URI Too Long", { status: 414 }) : undefined);
  const filters = [{ member: "visits.page", operator: "notEquals", values: ["x".repeat(9000)] }];
  expect(await cube.open(ACME, { ...PAGE, filters })).toBe(ACME_ROWS);
});

test("a query that fails for a reason of its own is not run again, and leaves no request in the log", async () => {
  const outOfMemory = "Code: 241. DB::Exception: Memory limit exceeded. (MEMORY_LIMIT_EXCEEDED)";
  world.fault = ({ body }) => (body.includes("visits AS") ? new Response(outOfMemory, { status: 500 }) : undefined);
  await expect(cube.open(ACME, { ...PAGE, limit: 301 })).rejects.toThrow("Memory limit exceeded");
  expect(computed()).toBe(1);
  expect(Number(await world.clickhouse("SELECT count() FROM query_log WHERE isValidJSON(log_comment)"))).toBe(0);
});
