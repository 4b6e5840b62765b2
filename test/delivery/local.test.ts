// The commands that start their own engines, and the docs that use them.
import { spawn, spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { listen } from "../../packages/hosts/local/front.ts";
import { SCAN_SECRET, startAgent } from "../support/agent.ts";
import { forerunner, startLocal } from "../support/cli.ts";
import { codeBlocks } from "../support/docs.ts";
import { BIN, NODE_COMPILE_CACHE, outcome, spawnLocal, until } from "../support/processes.ts";
import { range } from "../support/random.ts";
import { scratchDir, scratchFile } from "../support/scratch.ts";

const NOW = "2020-05-20T12:00:00Z";
const EVENTS = [
  "Airport;Seen",
  ...range(120).map((n) => `hub;2020-05-${10 + (n % 5)} 08:00`),
  "strip;2020-05-19 09:00",
].join("\n");
const data = async () => [
  "--events",
  await scratchFile("events.csv", EVENTS),
  "--project-column",
  "airport",
  "--time-column",
  "seen",
  "--now",
  NOW,
];

test("try decides a file that has no event names, and selects from a log", async () => {
  const comment = JSON.stringify({ team_id: "hub", query: { kind: "WebQ" } });
  const log = await scratchFile(
    "log.tsv",
    `event_time\tlog_comment\n2020-05-19 10:00:00\t${comment}\n2020-05-19 10:00:00\t${comment}\n`,
  );
  const { json, stderr } = await forerunner(["try", "--json", ...(await data()), "--query-log", log]);
  const { projects, selection, suggestions } = json();
  expect(stderr).toContain("--name-column NAME");
  expect(projects).toEqual([
    { id: "hub", decision: "scan", reason: "active", events: 100, active_days: 5 },
    { id: "strip", decision: "low_activity", reason: "too_few_events", events: 1, active_days: 1 },
  ]);
  expect([selection, suggestions]).toMatchObject([
    [{ project_id: "hub", demand: 2, query: { kind: "WebQ" } }],
    [{ status: "empty" }],
  ]);
});

test("try takes any text for an id or a name, leaves out ids that cannot be projects, and says why it stopped", async () => {
  const odd = "'\"\\\t\n{a:b}%$1😀\u2028";
  const ids = [odd, "x".repeat(129), "n\0l", "..", "y", "z"];
  const lines = ids.flatMap((id) =>
    range(300).map((n) => ({ app: { id }, at: `2020-05-${10 + (n % 10)}`, what: `error${odd}\0` })),
  );
  const path = await scratchFile("events.jsonl", lines.map((line) => JSON.stringify(line)).join("\n"));
  const columns = ["--project-column", "app.id", "--time-column", "at", "--name-column", "what"];
  const { status, stdout } = await forerunner([
    "try",
    "--events",
    path,
    ...columns,
    "--now",
    NOW,
    "--set",
    "max_children_per_tick=2",
  ]);
  expect([status, stdout]).toEqual([0, expect.stringContaining("900 rows with an id that no project can have")]);
  expect(stdout).toMatch(
    /1 project not checked: one tick stops once it has sent 2 to be scanned.*savings.*made 2 suggestions/s,
  );
});

test("a command that cannot write its answer exits 1", () => {
  const { status } = spawnSync("sh", ["-c", `"${process.execPath}" "${BIN}" --version > /dev/full`]);
  expect(status).toBe(1);
});

test("a wrong column is refused before any engine starts", async () => {
  const { status, stderr } = await forerunner(["try", ...(await data()), "--name-column", "what"]);
  expect([status, stderr]).toEqual([2, expect.stringMatching(/^error: .*no column "what" among: Airport, Seen\n$/)]);
});

test("backtest sizes a rule on two exports", async () => {
  const scans = await scratchFile(
    "scans.csv",
    `project_id,scanned_at,items,scouts_created\nhub,${NOW},2,1\nstrip,${NOW},0,0\nNULL,${NOW},0,0\n`,
  );
  const { json } = await forerunner(["backtest", "--json", ...(await data()), "--scans", scans, "--rule", "100,3"]);
  expect(json().left_out).toEqual([{ file: scans, rows: 1, reason: "with no project id" }]);
  expect(json().rules).toMatchObject([
    { min_events: 100, min_active_days: 3, scans_skipped: 0.5, empty_removed: 1, productive_lost: 0, scouts_lost: 0 },
  ]);
});

test("local fires its schedule, keeps its state over a stop and a kill, and wants its credentials", async () => {
  const dir = scratchDir();
  const first = await spawnLocal(dir, [...(await data()), "--set", "enabled=true", "--set", "eligibility_tier=4"]);
  await until(
    () =>
      existsSync(join(dir, "events.jsonl")) && readFileSync(join(dir, "events.jsonl"), "utf8").includes("completed"),
  );
  const addresses = Object.entries(first.env).filter(([name]) => name.includes("URL"));
  expect(addresses).toHaveLength(12);
  for (const [, url] of addresses) {
    const { hostname, port } = new URL(url);
    expect([hostname, (await fetch(`http://127.0.0.1:${port}`, { method: "POST", body: "SELECT 1" })).ok]).toEqual([
      "127.0.0.1",
      false,
    ]);
  }
  await first.run("selection");
  expect(await forerunner(["local", "--dir", dir])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("is running"),
  });
  expect([(await first.stop()).status, existsSync(join(dir, "env"))]).toEqual([0, false]);

  const second = await spawnLocal(dir, ["--now", "2020-05-20T13:00:00Z", "--no-schedule"]);
  expect((await second.run("selection", "--json")).json().source).toBe("cache");
  await second.run("settings", "set", "refresh_days=1");
  await second.stop("SIGKILL");

  const third = await startLocal(dir, ["--now", "2020-05-22T12:00:00Z", "--no-schedule"]);
  expect((await third.run("explain", "strip", "--json")).json().status).toBe("low_activity");
  expect(
    (await third.run("plan", "--json")).json().projects.toSorted((a, b) => a.id.localeCompare(b.id)),
  ).toMatchObject([
    { id: "hub", decision: "scan" },
    { id: "strip", events: 1 },
  ]);
});

test("what local had under way when it was killed finishes after a restart, however much later", async () => {
  const agent = await startAgent();
  onTestFinished(agent.close);
  agent.answer = () => new Promise(() => {});
  const [dir, env] = [scratchDir(), { SCAN_URL: agent.url, SCAN_SECRET }];
  const projects = await scratchFile(
    "projects.csv",
    ["id,ai_approved", ...range(40).map((id) => `${id},true`)].join("\n"),
  );
  const settings = [
    "enabled=true",
    "eligibility_tier=4",
    "max_children_per_tick=40",
    "min_events_in_window=0",
    "min_active_days_in_window=0",
  ];
  const first = await spawnLocal(
    dir,
    ["--now", NOW, "--projects", projects, ...settings.flatMap((one) => ["--set", one])],
    env,
  );
  await until(() => agent.requests.length);
  await first.stop("SIGKILL");

  agent.answer = () => Response.json({ items: [] });
  await startLocal(dir, ["--now", "2020-05-21T12:00:00Z"], env);
  const outcomes = () =>
    (existsSync(join(dir, "events.jsonl"))
      ? readFileSync(join(dir, "events.jsonl"), "utf8").trim().split("\n")
      : []
    ).map((line) => JSON.parse(line).detail);
  await until(() => new Set(outcomes().map(({ run_id }) => run_id)).size === 40);
  expect(outcomes().filter(({ status }) => status !== "completed")).toEqual([]);
});

test("scans at 202 go on over a restart under a nearly used budget, and their result_url still works", async () => {
  const agent = await startAgent();
  onTestFinished(agent.close);
  const [dir, env] = [scratchDir(), { SCAN_URL: agent.url, SCAN_SECRET }];
  const projects = await scratchFile(
    "projects.csv",
    ["id,ai_approved", ...range(8).map((id) => `${id},true`)].join("\n"),
  );
  const options = ["--no-schedule", "--now", NOW, "--set", "enabled=true", "--set", "daily_budget_usd=4"];
  const first = await startLocal(dir, [...options, "--projects", projects], env);
  const headers = (token: string) => ({ authorization: `Bearer ${token}`, "content-type": "application/json" });
  agent.answer = ({ project_id }) =>
    project_id === "0" ? Response.json({ items: [], cost_usd: 0.5 }) : new Response(null, { status: 202 });
  for (const id of range(8)) {
    const refresh = `${first.env.FORERUNNER_URL}/projects/${id}/suggestions/refresh`;
    await fetch(refresh, { method: "POST", headers: headers(first.env.FORERUNNER_TOKEN) });
    await until(() => agent.requests.length > id);
  }
  await first.stop();

  const waiting = agent.requests.splice(0).slice(1);
  await startLocal(dir, options, env);
  await until(() => agent.requests.length === 7);
  const post = async ({ body }) =>
    (await fetch(body.result_url, { method: "POST", headers: headers(body.result_token), body: '{"items": []}' }))
      .status;
  expect(await Promise.all(waiting.map(post))).toEqual(Array(7).fill(200));
});

const inClickHouse = async ({ CLICKHOUSE_URL }: NodeJS.Dict<string>, body: string) => {
  const { origin, password } = new URL(CLICKHOUSE_URL);
  return (
    await (await fetch(origin, { method: "POST", body, headers: { "x-clickhouse-key": password } })).text()
  ).trim();
};

test("a deletion outlasts a start with the same events, projects or sample, until the project is registered", async () => {
  const dir = scratchDir();
  const projects = await scratchFile("projects.csv", "id,ai_approved\nhub,true\nstrip,true\n");
  const start = async (...more: string[]) => startLocal(dir, ["--no-schedule", ...(await data()), ...more]);
  const known = async ({ run }) => {
    const { projects } = (await run("plan", "--json", "--set", "enabled=true", "--set", "eligibility_tier=4")).json();
    return projects.map(({ id }) => id).filter((id) => ["hub", "strip", "1"].includes(id));
  };
  const first = await spawnLocal(dir, ["--no-schedule", ...(await data()), "--sample"]);
  const headers = { authorization: `Bearer ${first.env.FORERUNNER_TOKEN}` };
  for (const id of ["hub", "1"])
    await fetch(`${first.env.FORERUNNER_URL}/projects/${id}`, { method: "DELETE", headers });
  await first.stop("SIGKILL");

  const second = await start("--sample");
  expect(await known(second)).toEqual(["strip"]);
  expect((await second.stop()).stderr).toContain("1 deleted project");
  const third = await start("--projects", projects);
  expect(await known(third)).toEqual(["strip"]);
  await third.run("projects", "import", projects);
  expect(await known(third)).toEqual(["hub", "strip"]);
  expect((await third.stop()).stdout).toContain("1 row for a deleted project");
});

test("a save that finds no room is tried again and keeps every kind of table, and a stop that cannot save fails", async () => {
  const dir = scratchDir();
  const blocked = join(dir, "clickhouse.json.new");
  const addEvent = "INSERT INTO events VALUES ('new', '2020-05-19 00:00:00', '')";
  const first = await startLocal(dir, ["--no-schedule"]);
  symlinkSync("/dev/full", blocked);
  await inClickHouse(first.env, addEvent);
  await until(() => first.stderrSoFar().includes("ENOSPC"));
  for (const statement of [
    "CREATE TABLE notes (n UInt8) ENGINE = TinyLog",
    "CREATE MATERIALIZED VIEW doubled ENGINE = MergeTree ORDER BY n AS SELECT 2 * n AS n FROM notes",
    "INSERT INTO notes VALUES (4)",
  ])
    await inClickHouse(first.env, statement);
  rmSync(blocked);
  expect((await first.stop()).status).toBe(0);

  const second = await startLocal(dir, ["--no-schedule"]);
  expect(await inClickHouse(second.env, "SELECT count() FROM events")).toBe("1");
  expect(await inClickHouse(second.env, "SELECT (SELECT sum(n) FROM notes), (SELECT sum(n) FROM doubled)")).toBe(
    "4\t8",
  );
  symlinkSync("/dev/full", blocked);
  await inClickHouse(second.env, addEvent);
  await until(() => second.stderrSoFar().includes("ENOSPC"));
  expect(await second.stop()).toMatchObject({ status: 1, stderr: expect.stringMatching(/Could not save.*is lost/) });
  expect(readdirSync(dir).filter((name) => name.startsWith("clickhouse-"))).toHaveLength(1);
});

test("Ctrl-C stops a load, and the folder keeps its table and its projects", async () => {
  const dir = scratchDir();
  await (await startLocal(dir, ["--no-schedule", ...(await data())])).stop();
  const large = await scratchFile("large.csv", `team_id,timestamp\n${"other,2020-05-19\n".repeat(3_000_000)}`);
  const loading = spawn(process.execPath, [BIN, "local", "--dir", dir, "--events", large], {
    env: { NODE_COMPILE_CACHE },
  });
  loading.stderr.on("data", (text) => String(text).includes("Reading") && loading.kill("SIGINT"));
  expect(await outcome(loading)).toMatchObject({ status: 1, stderr: expect.stringContaining("Stopped before") });
  const after = await startLocal(dir, ["--no-schedule"]);
  expect(await inClickHouse(after.env, "SELECT count() FROM events")).toBe("121");
  expect((await after.run("explain", "other")).status).toBe(2);
});

test("an old, untidy export gets a note for each of its oddities, and its rows with no project are counted", async () => {
  const rows = ["7", "8", "NULL", "", "NULL"].map((id) => `${id},2020-05-01,unstruct,caf\xe9`);
  const lines = ["team_id,timestamp,event_name,event", ...rows, "7,2283-11-11,a wrong clock's,"];
  const path = await scratchFile("events.csv", Buffer.from(lines.join("\n"), "latin1"));
  const oneCheck = ["--set", "max_children_per_tick=1", "--set", "overselect_factor=1"];
  const { stdout, stderr } = await forerunner(["try", "--events", path, ...oneCheck]);
  expect(stdout).toMatch(/1 project not checked: one tick checks 1 at most.*3 rows with no project id/s);
  expect(stderr).toMatch(
    /both event and event_name.*--name-column event_name.*5 rows with characters that are not UTF-8.*--now 2020-05-01/s,
  );
});

test("the API page's curl walk-through runs as written", async () => {
  const [start, ...steps] = codeBlocks("docs/api.md", "sh");
  const dir = scratchDir();
  await startLocal(
    join(dir, ".forerunner"),
    start
      .trim()
      .replace(/^forerunner local /, "")
      .split(" "),
  );
  const { stdout, stderr } = await outcome(spawn("bash", ["-e", "-c", steps.join("\n")], { cwd: dir }));
  const answers = stdout
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));
  const shown = answers
    .filter(({ status }) => status)
    .map(({ status, items }) => [status, ...items.map(({ id }) => id)].join(" "));
  expect([stderr, shown]).toEqual([
    "",
    ["fresh error-spikes signup-drops", "fresh signup-drops", "low_activity", "fresh error-spikes"],
  ]);
});

test("the docs' agent refuses an unsigned call, and answers a real scan later", async () => {
  const free = await listen(() => new Response());
  await free.close();
  // Inside the project, so that its import resolves.
  const script = join("node_modules", `.agent-${process.pid}.mjs`);
  writeFileSync(script, codeBlocks("docs/scans.md", "js")[0]);
  const agent = spawn(process.execPath, [script], { env: { SCAN_SECRET, PORT: new URL(free.url).port } });
  onTestFinished(() => {
    agent.kill();
    rmSync(script);
  });
  const local = await startLocal(scratchDir(), ["--sample", "--no-schedule", "--set", "enabled=true"], {
    SCAN_URL: free.url,
    SCAN_SECRET,
  });
  expect((await fetch(free.url, { method: "POST", body: "{}" })).status).toBe(401);
  await local.run("scan", "1");
  const runs = async () => (await local.run("explain", "1", "--json")).json().runs;
  await until(async () => (await runs()).length);
  expect(await runs()).toMatchObject([{ status: "completed", suggestion_count: 1 }]);
});
