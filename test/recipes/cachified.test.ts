// The recipe's files, as they are, in two processes that share a real Redis and one local stack.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient } from "redis";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { insertEvents } from "../../packages/hosts/local/clickhouse-tables.ts";
import { pollOnce } from "../../packages/hosts/local/functions.ts";
import { type Stack, startStack } from "../../packages/hosts/local/stack.ts";
import { HOUR, MINUTE } from "../../packages/runtime/time.ts";
import { forerunner } from "../support/cli.ts";
import { START } from "../support/clock.ts";
import { NODE_COMPILE_CACHE, until } from "../support/processes.ts";
import { freePort } from "../support/served.ts";
import { droppedConnection } from "../support/world.ts";

const WARM_TOKEN = "the-warm-token";
const DATABASE = "cachified";
const WEEK = { report: "events", from: "2026-03-10", to: "2026-03-16" };

const dir = mkdtempSync(join(tmpdir(), "forerunner-"));
const children = [];

async function start(command: string, args: string[], env: object, ready: string) {
  const child = spawn(command, args, { env: { PATH: process.env.PATH, NODE_COMPILE_CACHE, ...env } });
  const exited = once(child, "exit");
  const stop = async () => {
    child.kill("SIGKILL");
    await exited;
  };
  children.push({ stop });
  let output = "";
  for (const stream of [child.stdout, child.stderr])
    stream.on("data", (text) => {
      output += text;
    });
  await until(() => output.includes(ready) || child.exitCode !== null);
  if (child.exitCode !== null) throw new Error(output);
  return { child, stop };
}

// The stack and the applications share one clock, whose offset is in a file.
const offsetFile = join(dir, "offset");
const SHARED_CLOCK = `
  import { readFileSync } from "node:fs";
  const real = Date.now;
  Date.now = () => real() + Number(readFileSync(${JSON.stringify(offsetFile)}, "utf8"));`;
let offset = 0;
const now = () => new Date(Date.now() + offset);
function advance(ms: number) {
  offset += ms;
  writeFileSync(`${offsetFile}.new`, String(offset));
  renameSync(`${offsetFile}.new`, offsetFile);
}

const redisPort = await freePort();
const CACHE_URL = `redis://127.0.0.1:${redisPort}`;
const startRedis = () =>
  start(
    "redis-server",
    ["--bind", "127.0.0.1", "--port", redisPort, "--save", "", "--dir", dir],
    {},
    "Ready to accept",
  );
let redis: Awaited<ReturnType<typeof start>>;

async function redisCommand(...command: string[]) {
  const client = await createClient({ url: CACHE_URL }).connect();
  return client.sendCommand(command).finally(() => client.destroy());
}

let stack: Stack;
/** Forerunner sends its warms to the first. */
let first: string;
let second: string;
/** The tags of each report that ClickHouse was asked for. */
let computed = [];
/** The application logs a hit after it has answered, so a test may have to wait for this. */
let hitsLogged = 0;
const pass = (answer: () => Promise<Response>): Response | Promise<Response> => answer();
let [onReport, onHit, onApi] = [pass, pass, pass];

async function edge(service: string, request: Request, front) {
  const answer = async () => front(request);
  if (service === "api") return onApi(answer);
  const tags = JSON.parse(new URL(request.url).searchParams.get("log_comment") || "{}");
  if (!tags.tenant) return answer();
  if (tags.cached) return onHit(() => answer().finally(() => hitsLogged++));
  computed.push(tags);
  return onReport(answer);
}

async function startApplication(PORT: string) {
  const { CLICKHOUSE_URL, FORERUNNER_URL, FORERUNNER_TOKEN } = stack.host.env;
  const env = { CLICKHOUSE_URL, FORERUNNER_URL, FORERUNNER_TOKEN, CACHE_URL, WARM_TOKEN, PORT };
  const clock = `data:text/javascript,${encodeURIComponent(SHARED_CLOCK)}`;
  await start(process.execPath, ["--import", clock, "examples/cachified/app.js"], env, "Listening");
  return `http://127.0.0.1:${PORT}`;
}

beforeAll(async () => {
  advance(Number(START) + 10 * MINUTE - Date.now());
  redis = await startRedis();
  const port = await freePort();
  stack = await startStack({
    env: {
      APPLICATION: "examples/cachified/profile.json",
      WARM_URL: `http://127.0.0.1:${port}/internal/warm`,
      WARM_TOKEN,
      QUERY_LOG_TABLE: `${DATABASE}.query_log`,
    },
    database: DATABASE,
    edge,
    now,
    sleep: (ms, signal) => sleep(ms, undefined, { signal }).catch(() => {}),
    log: (...line) => console.log(...line),
    count() {},
  });
  // These reports take milliseconds, which by default is too little to warm.
  await command("settings", "set", "WEB_ANALYTICS_WARMING_ENABLED=true", "WEB_ANALYTICS_WARMING_MIN_WAIT_MS=0");
  first = await startApplication(port);
  second = await startApplication(await freePort());
});

afterAll(async () => {
  await Promise.all(children.map(({ stop }) => stop()));
  await stack?.close();
  rmSync(dir, { recursive: true, force: true });
});

beforeEach(() => {
  computed = [];
  onReport = onHit = onApi = pass;
});

async function command(...args: string[]) {
  const result = await forerunner([...args, "--json"], { ...stack.host.env, FORERUNNER_CLOCK_OFFSET_MS: `${offset}` });
  if (!result.stdout) throw new Error(result.stderr);
  return result.json();
}

async function call(url: string, init?: RequestInit) {
  const response = await fetch(url, init);
  return { status: response.status, ...(await response.json()) };
}

const addEvents = (tenant: string, ...names: string[]) =>
  insertEvents(DATABASE, [names.map((name) => [tenant, Number(START), name])]);
const rowsOf = (...names: string[]) => names.map((event) => ({ event, total: 1 }));

const ask = (application: string, tenant: string, role = "viewer", query = {}) =>
  call(`${application}/reports/${encodeURIComponent(tenant)}/${role}?${new URLSearchParams({ ...WEEK, ...query })}`);
const dataChanged = (tenant: string) => call(`${second}/changed/${encodeURIComponent(tenant)}`, { method: "POST" });
const warmDirectly = (tenant: string, { query = {}, force = false, authorization = `Bearer ${WARM_TOKEN}` } = {}) =>
  call(`${first}/internal/warm`, {
    method: "POST",
    headers: { authorization },
    body: JSON.stringify({ tenant, query: { ...WEEK, role: "viewer", ...query }, force }),
  });

function api(path: string, init = {}) {
  const { FORERUNNER_URL, FORERUNNER_TOKEN } = stack.host.env;
  return call(FORERUNNER_URL + path, { headers: { authorization: `Bearer ${FORERUNNER_TOKEN}` }, ...init });
}

/** Runs the warmer until the request has no warm left to send. */
async function outcomeOf({ id }) {
  await until(async () => {
    await pollOnce(stack, "warm", { waitSeconds: 0, retrySeconds: 0 });
    return (await api(`/warms/${id}`)).pending === 0;
  });
  return api(`/warms/${id}`);
}

const READERS = [
  ["north", "admin", rowsOf("billing_north", "visit_north")],
  ["north", "viewer", rowsOf("visit_north")],
  ["south/eu", "admin", rowsOf("billing_south", "visit_south")],
  ["south/eu", "viewer", rowsOf("visit_south")],
];

const askAll = (application: string) => Promise.all(READERS.map(([tenant, role]) => ask(application, tenant, role)));
let earlier: Record<string, object[]>;

// The demand that Forerunner knows of: two requests by each reader, whose results have since expired.
beforeAll(async () => {
  await addEvents("north", "billing_north", "visit_north");
  await addEvents("south/eu", "billing_south", "visit_south");
  earlier = { misses: await askAll(first), hits: await askAll(second) };
  await until(() => hitsLogged === READERS.length);
  advance(2 * HOUR);
  await command("selection", "--refresh");
});

const clickHouseError = () => new Response("Code: 159. DB::Exception: injected. (TIMEOUT_EXCEEDED)", { status: 500 });

// First, since the payoff is that of all warms so far.
test("a warm through one process makes a hit in the other, and the hit is in the payoff", async () => {
  expect(await outcomeOf(await api("/projects/north/warm", { method: "POST" }))).toMatchObject({ warmed: 2 });
  advance(MINUTE);
  expect(await ask(second, "north")).toMatchObject({ rows: rowsOf("visit_north"), cached: true });

  await until(() => hitsLogged === READERS.length + 1);
  advance(2 * HOUR);
  await stack.invoke("warmPlanner", { time: now().toISOString() });
  const { payoff } = await command("status");
  // Nobody read the admin's warm.
  expect(payoff.total).toMatchObject({ warms: 2, measured: { by: "hits", read: 0.5 } });
  expect(payoff.total.measured.waiting_saved_seconds).toBeGreaterThan(0);
});

test("two tenants and two roles never see each other's results, whether a user or a warm computed them", async () => {
  const ownRows = (cached: boolean) => READERS.map(([, , rows]) => ({ status: 200, rows, cached }));
  expect(earlier.misses).toEqual(ownRows(false));
  expect(earlier.hits).toEqual(ownRows(true));
  for (const tenant of ["north", "south/eu"])
    expect(await outcomeOf(await dataChanged(tenant))).toMatchObject({ warmed: 2 });
  expect(await askAll(second)).toEqual(ownRows(true));
});

test("dataChanged leads to new data with no miss, and leaves other tenants' results cached", async () => {
  for (const tenant of ["north", "south/eu"]) await ask(first, tenant);
  await addEvents("south/eu", "new");
  expect(await ask(second, "south/eu")).toMatchObject({ rows: rowsOf("visit_south"), cached: true });

  computed = [];
  await outcomeOf(await dataChanged("south/eu"));
  expect(await ask(second, "south/eu")).toMatchObject({ rows: rowsOf("new", "visit_south"), cached: true });
  expect(await ask(second, "north")).toMatchObject({ cached: true });
  expect(computed.map(({ source }) => source)).toEqual(["warmer", "warmer"]);
});

test("a query that is under way during dataChanged is not joined by the warm, and leaves no old data", async () => {
  await addEvents("racing", "old");
  const [hasRead, release] = [Promise.withResolvers(), Promise.withResolvers()];
  onReport = async (answer) => {
    onReport = pass;
    const old = await answer();
    hasRead.resolve();
    await release.promise;
    return old;
  };
  const slow = ask(first, "racing");
  await hasRead.promise;
  await addEvents("racing", "new");
  await dataChanged("racing");
  expect(await warmDirectly("racing", { force: true })).toMatchObject({ status: 200, cached: false });
  release.resolve();
  expect((await slow).rows).toEqual(rowsOf("old"));
  for (const application of [first, second])
    expect(await ask(application, "racing")).toMatchObject({ rows: rowsOf("new", "old"), cached: true });
});

test("old results do not come back when Redis evicts a tenant's version", async () => {
  await ask(first, "evicted");
  await addEvents("evicted", "new");
  await dataChanged("evicted");
  await ask(first, "evicted");
  expect(await redisCommand("DEL", "report-version:evicted")).toBe(1);
  expect((await ask(first, "evicted")).rows).toEqual(rowsOf("new"));
});

test("times on the same UTC days share a result", async () => {
  await ask(first, "rounded", "viewer", { from: "2026-03-10T08:15:00Z", to: "2026-03-17T01:00:00+02:00" });
  expect(await ask(second, "rounded")).toMatchObject({ cached: true });
  expect(await ask(second, "rounded", "viewer", { from: "2026-03-11" })).toMatchObject({ cached: false });
});

test("a warm computes a fresh result again only by force, and answers with its expiry but no rows", async () => {
  const warmed = await warmDirectly("fresh");
  expect(warmed).toEqual({ status: 200, cached: false, expires: expect.any(Number) });
  expect((warmed.expires - Number(now())) / HOUR).toBeCloseTo(1, 1);
  expect(await warmDirectly("fresh")).toEqual({ ...warmed, cached: true });
  expect(await warmDirectly("fresh", { force: true })).toMatchObject({ cached: false });
  expect(computed).toHaveLength(2);
});

test("a forced warm whose query fails is a failure for Forerunner, though an old result is cached", async () => {
  await ask(first, "north");
  onReport = clickHouseError;
  const request = await api("/projects/north/warm", { method: "POST", body: JSON.stringify({ force: true }) });
  expect(await outcomeOf(request)).toMatchObject({ failed: 2, warmed: 0, already_fresh: 0 });
});

test("a forced warm whose result Redis refuses is a failure, though an old result is cached", async () => {
  await ask(first, "full");
  onTestFinished(() => redisCommand("CONFIG", "SET", "maxmemory", "0"));
  onReport = async (answer) => {
    await redisCommand("CONFIG", "SET", "maxmemory", "1");
    return answer();
  };
  expect(await warmDirectly("full", { force: true })).toEqual({
    status: 503,
    error: "Redis did not store the result.",
  });
});

test.each([
  ["no token", { authorization: "" }, 401],
  ["a wrong token", { authorization: "Bearer another-token" }, 401],
  ["a query that names a tenant", { query: { tenant: "north" } }, 400],
  ["SQL for a report", { query: { report: "SELECT 1" } }, 400],
  ["a report that every object has", { query: { report: "constructor" } }, 400],
  ["SQL for a date", { query: { from: "2026-03-10' OR 1 --" } }, 400],
  ["an unknown role", { query: { role: "owner" } }, 400],
])("a warm with %s is refused, and runs nothing", async (_, warm, status) => {
  expect(await warmDirectly("guarded", warm)).toMatchObject({ status });
  expect(computed).toEqual([]);
});

test("a tenant's id stays text in the SQL", async () => {
  const tenant = "x' OR 1 = 1 --";
  await addEvents(tenant, "own");
  expect((await ask(first, tenant)).rows).toEqual(rowsOf("own"));
});

test("a hit is served while ClickHouse hangs, and after its logging has failed", async () => {
  await ask(first, "unlogged");
  const [isLogging, release] = [Promise.withResolvers(), Promise.withResolvers()];
  onHit = () => {
    isLogging.resolve();
    return release.promise.then(clickHouseError);
  };
  expect(await ask(first, "unlogged")).toMatchObject({ cached: true });
  await isLogging.promise;
  release.resolve();
  await ask(first, "unlogged", "admin");
  expect(await ask(first, "unlogged")).toMatchObject({ cached: true });
});

test.each([
  ["drops the connection", droppedConnection, /Forerunner did not accept the warm/],
  ["refuses", () => new Response("Over budget", { status: 429 }), /did not accept the warm: HTTP 429 Over budget/],
])("if Forerunner %s, dataChanged says so, and users still get the new data", async (tenant, fault, message) => {
  await ask(first, tenant);
  await addEvents(tenant, "new");
  onApi = fault;
  expect((await dataChanged(tenant)).error).toMatch(message);
  expect((await ask(first, tenant)).rows).toEqual(rowsOf("new"));
});

test("users get answers while Redis hangs, also if it starts to hang during their query", async () => {
  await addEvents("hanging", "visit");
  onTestFinished(() => void redis.child.kill("SIGCONT"));
  onReport = (answer) => {
    redis.child.kill("SIGSTOP");
    return answer();
  };
  for (const application of [first, second])
    expect(await ask(application, "hanging")).toEqual({ status: 200, rows: rowsOf("visit"), cached: false });
});

test("with Redis stopped, users get answers, warms and dataChanged fail, and caching resumes with Redis", async () => {
  await addEvents("outage", "visit");
  await redis.stop();
  const startedMeanwhile = await startApplication(await freePort());
  for (const application of [first, second, startedMeanwhile])
    expect(await ask(application, "outage")).toEqual({ status: 200, rows: rowsOf("visit"), cached: false });
  expect(await warmDirectly("outage")).toEqual({ status: 503, error: "Redis is unavailable." });
  expect((await dataChanged("outage")).error).toMatch(/Redis is unavailable, so old results may still be served/);

  redis = await startRedis();
  for (const application of [first, startedMeanwhile])
    await expect
      .poll(() => ask(application, "outage"), { interval: 500, timeout: 60_000 })
      .toMatchObject({ cached: true });
});
