// The recipe's files, as they are, in the real Cube.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { cpSync, readFileSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { SignJWT } from "jose";
import { expect, onTestFinished, test } from "vitest";
import { forerunner } from "../support/cli.ts";
import { until } from "../support/processes.ts";
import { scratchDir } from "../support/scratch.ts";
import { freePort } from "../support/served.ts";
import { useWorld } from "../support/use-world.ts";

const world = await useWorld();
const SECRET = "the-secret-that-cube-has-always-had";
const PAGE = { measures: ["visits.count"], dimensions: ["visits.page"], order: { "visits.page": "asc" } };

async function startCube() {
  const [cwd, port, clickhouse] = [scratchDir(), await freePort(), new URL(world.host.env.CLICKHOUSE_URL)];
  cpSync("examples/cube", cwd, { recursive: true });
  symlinkSync(resolve("test/cube/node_modules"), join(cwd, "node_modules"));
  const env = {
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
  };
  const cube = spawn(process.execPath, [resolve("test/cube/start.cjs")], { cwd, env, stdio: [0, "pipe", 2] });
  onTestFinished(() => void cube.kill("SIGKILL"));
  let output = "";
  cube.stdout.on("data", (text) => {
    output += text;
  });
  await until(() => output.includes("listening") || cube.exitCode !== null);
  return {
    url: `http://127.0.0.1:${port}/cubejs-api/v1/load`,
    async catchUp() {
      cube.kill("SIGUSR2");
      await until(() => output.includes("six hours later"));
    },
  };
}

test("after its cache has expired, a warm spares each tenant and role their query, and each sees only their own rows", async () => {
  await world.clickhouse(`
    CREATE TABLE visits ENGINE = Memory AS SELECT * FROM values('tenant String, page String',
      ('acme', '/a'), ('acme', '/internal/a'), ('zeta', '/z'), ('zeta', '/z'), ('zeta', '/internal/z'))`);
  // Until the cache is to expire, all the clocks are six hours behind.
  let behind = 6 * 3600;
  world.time = new Date(Date.now() - behind * 1000);
  world.fault = ({ body, pass }) =>
    body.includes("refresh_key") ? pass({ body: body.replace(/now\(\)/gi, `(now() - ${behind})`) }) : undefined;
  const cube = await startCube();

  async function open(claims: object, secret = SECRET) {
    const authorization = await new SignJWT(claims).setProtectedHeader({ alg: "HS256" }).sign(Buffer.from(secret));
    const url = `${cube.url}?query=${encodeURIComponent(JSON.stringify(PAGE))}`;
    const answer = await fetch(url, { headers: { authorization, "x-request-id": `${randomUUID()}-span-1` } });
    return answer.ok ? (await answer.json()).data.map((row) => Object.values(row).join(" ")).join() : answer.status;
  }
  const users = ["acme", "zeta"].flatMap((tenant) => ["admin", "viewer"].map((role) => ({ tenant, role })));
  const openAll = () => Array.fromAsync(users, (user) => open(user));
  const computed = () => world.reads("visits AS").length;
  const OWN_ROWS = ["/a 1,/internal/a 1", "/a 1", "/internal/z 1,/z 2", "/z 2"];
  expect([await openAll(), computed()]).toEqual([OWN_ROWS, 4]);
  expect([await openAll(), computed(), await open(users[0], "another secret")]).toEqual([OWN_ROWS, 4, 403]);

  await cube.catchUp();
  [behind, world.time] = [0, new Date()];
  const APPLICATION_JSON = readFileSync("examples/cube/profile.json", "utf8");
  world.configure({ APPLICATION_JSON, WARM_URL: cube.url, WARM_TOKEN: SECRET });
  await world.set({ WEB_ANALYTICS_WARMING_ENABLED: true, WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT: 1 });
  expect(await forerunner(["warm"], world.commandEnv())).toMatchObject({ status: 0 });
  await world.drain(["warm"]);
  expect((await forerunner(["status", "--json"], world.commandEnv())).json().last_pass).toMatchObject({
    warmed: 4,
    failed: 0,
  });
  // Cube may compute a result twice: under the refresh key that it had, and then in the background under the new one.
  const byWarms = async () =>
    Number(await world.clickhouse("SELECT count() FROM query_log WHERE log_comment LIKE '%forerunner%'"));
  expect(await byWarms()).toBeGreaterThanOrEqual(4);

  expect(await openAll()).toEqual(OWN_ROWS);
  expect(computed() - (await byWarms())).toBe(4);
  expect(world.logs.join()).not.toMatch(new RegExp(`${SECRET}|eyJ`));
});
