// Commands against a running stage.
import sql from "sql-template-tag";
import { afterAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { clickHouseProbes } from "../packages/doctor/clickhouse.ts";
import { postgresProbes } from "../packages/doctor/postgres.ts";
import { queryLogProbes } from "../packages/doctor/query-log.ts";
import { serviceProbes } from "../packages/doctor/services.ts";
import { listen } from "../packages/hosts/local/front.ts";
import { DAY } from "../packages/runtime/time.ts";
import { connectCache, fetchManifest } from "../packages/warming/select/redis-copy.ts";
import { SCAN_SECRET, startAgent, suggestion } from "./support/agent.ts";
import { HOURLY, startApplication } from "./support/application.ts";
import { forerunner, startLocal } from "./support/cli.ts";
import { select } from "./support/demand.ts";
import { utf16 } from "./support/files.ts";
import { spawnForerunner } from "./support/processes.ts";
import { range } from "./support/random.ts";
import { scratchDir, scratchFile } from "./support/scratch.ts";
import { useWorld } from "./support/use-world.ts";

const world = await useWorld();
const application = await startApplication(world);
afterAll(application.close);
beforeEach(() => void application.reset());
const run = (args: string, env = {}) => forerunner(args.split(" "), { ...world.commandEnv(), ...env });

/** One of doctor's checks alone, which spares the others' reads of the log. */
function probe(check: string, env = {}) {
  const host = { ...world.host, env: { ...world.host.env, ...env } };
  const probes = [postgresProbes, clickHouseProbes, queryLogProbes, serviceProbes].flatMap((list) => list(host));
  return probes.find(({ name }) => name === check).run();
}

/** Delivers messages, as Lambda would, while a command waits for them. The world's clock keeps up with the command's. */
async function whileDelivering(args: string) {
  const [startedAt, start] = [performance.now(), Number(world.time)];
  const running = run(args);
  for (let done = false; !done; ) {
    await world.runUntil(start + performance.now() - startedAt);
    await world.drain();
    done = await Promise.race([
      running.then(() => true),
      new Promise<boolean>((resolve) => setTimeout(resolve, 50, false)),
    ]);
  }
  return running;
}

test("with ClickHouse unreachable, tick fails and stamps nothing; replay then decides each check", {
  tags: "slow",
}, async () => {
  await world.addProjects("quiet");
  await world.addActive("busy");
  await world.enable();
  world.cut("clickhouse");
  const tick = await whileDelivering("tick --wait --json");
  expect([tick.status, tick.json().projects]).toMatchObject([
    1,
    [{ decision: "check_failed" }, { decision: "check_failed" }],
  ]);
  expect((await run("status --json")).json().queues.check.dead_letters).toBe(2);
  expect((await run("explain quiet --json")).json()).toMatchObject({ status: "empty", last_requested_at: null });

  world.fault = undefined;
  expect([(await run("replay --dry-run --json")).json().dead_letters.check, await world.held("check-dlq")]).toEqual([
    2, 2,
  ]);
  const replay = await whileDelivering("replay --wait --json");
  expect([replay.status, replay.json().projects]).toMatchObject([
    0,
    [
      { id: "busy", decision: "scan" },
      { id: "quiet", decision: "low_activity", events: 0 },
    ],
  ]);
  expect((await run("explain quiet")).stdout).toMatch(
    /low_activity \(too_few_events\); 0 events on 0 of 14 days, where the thresholds are 100 and 3/,
  );
});

test("plan previews a stage that is off, writes nothing, and shows a name as text", async () => {
  await world.addProjects({ id: "a", name: "\x1b[2Jwiped\n" });
  const { stdout } = await run("plan --set enabled=true --set eligibility_tier=4");
  expect(stdout).toMatch(/a +\\u001b\[2Jwiped\\u000a +low_activity/);
  expect(await world.rows(sql`select from ticks union all select from settings`)).toEqual([]);
});

test("status shows a tripped guard", async () => {
  await world.addActive("a");
  await world.enable();
  world.configure({ ACTIVITY_GUARD_ROWS: "1" });
  await world.tick();
  expect([(await run("status")).stdout, world.metrics.GuardTrips]).toEqual([
    expect.stringContaining("guard tripped on 1"),
    1,
  ]);
});

test("warm runs a pass at once, and status and explain show it from one selection, with the cause of a failure", async () => {
  world.configure(application.env);
  application.misbehave = (project) => (project === "8" ? new Response("", { status: 500 }) : undefined);
  await world.addLog(world.runs(7, { kind: "WebQ" }, 3), world.runs(8, { kind: "WebQ" }, 2));
  await world.set({ WEB_ANALYTICS_WARMING_ENABLED: true });
  const passAndCause = /2 warms: 1 warmed, 1 failed.*HTTP 500/s;
  expect((await whileDelivering("warm --wait")).stdout).toMatch(passAndCause);
  const cached = await fetchManifest(connectCache(world.host));
  expect((await run("status")).stdout).toMatch(passAndCause);
  expect((await run("selection --json")).json().selection).toEqual([
    { project_id: "7", demand: 3, query: { kind: "WebQ" } },
    { project_id: "8", demand: 2, query: { kind: "WebQ" } },
  ]);
  expect((await run("explain 7 --json")).json().warming.shapes).toMatchObject([{ rank: 1, outcome: "warmed" }]);
  expect((await fetchManifest(connectCache(world.host))).id).toBe(cached.id);
});

test("when every warm gets a 404, warm fails and names the likely cause", async () => {
  world.configure(application.env);
  application.misbehave = () => new Response("", { status: 404 });
  await world.addLog(world.runs(7, { kind: "WebQ" }, 2));
  await world.set({ WEB_ANALYTICS_WARMING_ENABLED: true });
  expect(await whileDelivering("warm --wait")).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("WARM_URL is probably wrong"),
  });
});

test("once a wrong WARM_URL is fixed, warm tries every query again, and explain says what the schedule backs off", {
  tags: "slow",
}, async () => {
  const tiles = ["Page", "Browser", "Country"].map((breakdownBy) => ({
    kind: "WebQ",
    long: "x".repeat(90),
    breakdownBy,
  }));
  await world.addLog(...tiles.map((query) => world.runs(7, query, 2, { at: world.ago(7_200_000) })));
  await world.set(HOURLY);
  world.configure({ ...application.env, WARM_URL: "http://127.0.0.1:2/{project_id}" });
  expect(await whileDelivering("warm --wait")).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("ECONNREFUSED"),
  });
  await world.db.run(sql`update warm_variants set failures = 4`);
  for (const command of ["explain 7", "warm --due --dry-run", "selection"])
    expect((await run(command)).stdout.match(/Page|Browser|Country/g)).toHaveLength(3);
  expect((await run("explain 7")).stdout).toMatch(/backed off.*`forerunner warm` tries it again/s);
  world.configure(application.env);
  expect((await whileDelivering("warm --wait --json")).json().pass).toMatchObject({ warmed: 3, backed_off: 0 });
});

test("after 429s have cut a pass short, status advises MAX_REQUESTS until it is set", { tags: "slow" }, async () => {
  await world.addLog(...range(40).map((n) => world.runs(n + 1, { kind: "WebQ" }, 2, { at: world.ago(7_200_000) })));
  await world.set(HOURLY);
  world.configure(application.env);
  application.msOf = () => 1000;
  application.misbehave = async () => {
    if (application.requests.length <= 12) return undefined;
    await world.clock.keepWaiting(20);
    return new Response("", { status: 429, headers: { "retry-after": "3600" } });
  };
  await world.fire("warmPlanner");
  await world.runUntil(world.ago(-3_600_000));
  await world.fire("warmPlanner");
  const advice = "settings set MAX_REQUESTS=12";
  expect((await run("status")).stdout).toContain(advice);
  await run(advice);
  expect((await run("status --json")).json().advised_max_requests).toBeNull();
});

test("doctor names a ClickHouse that is too old, and the table beneath a Distributed one", async () => {
  world.fault = ({ body }) => (body.startsWith("SELECT version()") ? new Response("23.12.1.1\n") : undefined);
  expect((await troubles()).ClickHouse).toBe("fail: it is 23.12.1.1 -> Upgrade to ClickHouse 24.3 or later.");
  const engine_full = "Distributed('main', 'analytics', 'sharded_events', rand())";
  world.fault = ({ body }) =>
    body.includes("engine_full") && body.includes("'events'")
      ? new Response(`${JSON.stringify({ primary_key: "", engine_full })}\n`)
      : undefined;
  expect((await probe("primary key")).fix).toContain("GRANT ON CLUSTER `main` SELECT ON `analytics`.`sharded_events`");
});

test("doctor names the grant that merge() needs before 25.6", async () => {
  const denied = "Code: 497. DB::Exception: Not enough privileges. (ACCESS_DENIED)";
  world.fault = ({ body }) => (body.includes("merge(") ? new Response(denied, { status: 500 }) : undefined);
  expect((await troubles())["query log"]).toMatch(/^fail: .*Before 25.6.* GRANT CREATE TEMPORARY TABLE/);
});

test("doctor fails when the API answers but cannot reach Postgres", async () => {
  const api = await listen(
    (request) => new Response(null, { status: request.url.endsWith("/openapi.json") ? 200 : 503 }),
  );
  expect(await probe("API", { FORERUNNER_URL: api.url })).toMatchObject({
    status: "fail",
    fix: expect.stringContaining("VPC_STORES"),
  });
  await api.close();
});

test("an import is all or nothing, and names the line", async () => {
  const path = await scratchFile("projects.csv", "id,parent_id\n1,\n2,9\n");
  expect(await run(`projects import ${path}`)).toMatchObject({
    status: 2,
    stderr: expect.stringContaining(`${path}, line 3: the parent_id of "2"`),
  });
  expect(await world.rows(sql`select from projects`)).toEqual([]);
});

test("an import says once, in its answer, that its file is only one page", async () => {
  const path = await scratchFile("projects.json", JSON.stringify({ next: "/2", results: [{ id: 1 }] }));
  const { json, stderr } = await run(`projects import ${path} --json`);
  expect(json()).toMatchObject({ imported: 1, incomplete: [{ file: path }] });
  expect(stderr).not.toContain("is incomplete");
});

test("a JSON row that omits a key is refused where a value is stored, and taken where none is", async () => {
  const rows = (...ids: string[]) =>
    [{ id: "kept", ai_approved: true }, ...ids.map((id) => ({ id }))].map((row) => JSON.stringify(row)).join("\n");
  await world.addProjects("withdrawn", { id: "never", ai_approved: false, name: "Never" });
  expect(await run(`projects import ${await scratchFile("p.jsonl", rows("never", "new", "withdrawn"))}`)).toMatchObject(
    {
      status: 2,
      stderr: expect.stringContaining('line 4: project "withdrawn" has no ai_approved'),
    },
  );
  expect(await world.rows(sql`select from projects`)).toHaveLength(2);
  expect((await run(`projects import ${await scratchFile("p.jsonl", rows("never", "new"))}`)).stdout).toContain(
    "3 projects",
  );
});

test("settings go out and come back in", async () => {
  await run("settings set enabled=true team_blocklist=7,acme WEB_ANALYTICS_WARMING_DAYS=3");
  const saved = (await run("settings get --json")).stdout;
  await run("settings set team_blocklist= WEB_ANALYTICS_WARMING_DAYS=4");
  expect((await run(`settings import ${await scratchFile("settings.json", utf16(saved))}`)).stdout).toBe(
    'team_blocklist: [] -> ["7","acme"]\nDAYS: 4 -> 3\n',
  );
});

test("settings are shown by their short names, and keep their stored names in JSON", async () => {
  const { changed } = (await run("settings set DAYS=3 --json")).json();
  expect(changed).toEqual([{ key: "WEB_ANALYTICS_WARMING_DAYS", from: 14, to: 3 }]);
  expect((await run("settings get")).stdout).toMatch(/^DAYS +3 /m);
});

test("FRESH_SECONDS is unset by default, null unsets it, and that survives going out and coming back in", async () => {
  const KEY = "WEB_ANALYTICS_WARMING_FRESH_SECONDS";
  const saved = await scratchFile("settings.json", (await run("settings get --json")).stdout);
  await world.set({ [KEY]: 60 });
  expect((await run(`settings import ${saved}`)).stdout).toBe("FRESH_SECONDS: 60 -> null\n");
  await world.set({ [KEY]: 600 });
  expect((await run(`settings set ${KEY}=null`)).stdout).toBe("FRESH_SECONDS: 600 -> null\n");
});

test.each([
  ["settings set refresh_days=0", {}, 2, "refresh_days must be a whole number from 1 to 90"],
  ["settings import package-lock.json/x", {}, 2, "package-lock.json/x"],
  ["settings import README.md", {}, 2, "README.md: it is not JSON"],
  ["explain nobody", {}, 2, 'no project "nobody"'],
  ["backtest --rule 100", {}, 2, "--rule must be EVENTS,DAYS"],
  ["try --now soon", {}, 2, "--now"],
  ["try --events README.md", {}, 2, "CLICKHOUSE_URL is set"],
  ["local --sample --outside-stores", {}, 2, "the sample is never loaded into it"],
  ["local", { DATABASE_URL: "" }, 2, "sets UPSTASH_REDIS_REST_URL, which may be a live stage's"],
  ["status --local nowhere", {}, 2, "No local stack"],
  ["status", { DATABASE_URL: "" }, 2, "DATABASE_URL: is not set"],
  ["plan", { CLICKHOUSE_URL: "tcp://user:hunter2@127.0.0.1" }, 2, "CLICKHOUSE_URL: must be a URL"],
  ["local", { DATABASE_URL: "", UPSTASH_REDIS_REST_URL: "", REDIS_URL: "redis://127.0.0.1:2" }, 2, "sets REDIS_URL"],
  ["status", { REDIS_URL: "redis://127.0.0.1:2" }, 2, "are both set"],
  ["status", { DATABASE_URL: "postgres://user:hunter2@127.0.0.1:2/db?sslmode=yes" }, 2, "sslmode must be"],
  ["status", { DATABASE_URL: "postgres://user:hunter2@127.0.0.1:2/db?neon_proxy=http" }, 1, "no answer (ECONNREFUSED)"],
  [
    "status",
    { DATABASE_URL: "postgres://user:hunter2@127.0.0.1:2/db?sslmode=disable" },
    1,
    "Postgres: no answer (ECONNREFUSED)",
  ],
  ["frobnicate", {}, 2, "unknown command"],
])("`%s` with %j names its cause, with no stack or secret", async (args, env, status, message) => {
  const result = await run(args, env);
  expect(result).toMatchObject({ status, stdout: "", stderr: expect.stringContaining(message) });
  expect(result.stderr).not.toMatch(/\n\s+at |hunter2/);
});

// SST reads its links from the process's variables, once.
test("under sst shell, a variable that differs from the stage's is refused, with no secret shown", async () => {
  const link = { SST_RESOURCE_DATABASE_URL: '{"value":"postgres://user:hunter2@stage/db"}' };
  const { status, stderr } = await spawnForerunner(["status"], { ...world.commandEnv(), ...link });
  expect(status).toBe(2);
  expect(stderr).toContain("DATABASE_URL: the shell or a .env file has one value");
  expect(stderr).not.toContain("hunter2");
});

test("local writes to an outside Postgres only when asked", async () => {
  const [args, env] = [["--no-schedule", "--set", "enabled=true"], { DATABASE_URL: world.host.env.DATABASE_URL }];
  world.calls.length = 0;
  const result = await forerunner(["local", "--dir", scratchDir(), ...args], env);
  expect([result, world.calls]).toMatchObject([{ status: 2, stderr: expect.stringContaining("--outside-stores") }, []]);
  await startLocal(scratchDir(), [...args, "--outside-stores"], env);
  expect((await run("settings get --json")).json().enabled).toBe(true);
});

test("scan queues a scan, and explain names each item that it dropped", async () => {
  const agent = await startAgent();
  onTestFinished(agent.close);
  agent.answer = () => Response.json({ items: [suggestion("kept"), suggestion("odd", { confidence: "certain" })] });
  world.configure({ SCAN_URL: agent.url, SCAN_SECRET });
  await world.addProjects("a");
  await world.enable();
  expect((await run("scan a")).stdout).toContain("is queued");
  await world.drain();
  expect((await run("explain a")).stdout).toMatch(/The scan of .* dropped items\.1 \(odd\): confidence/);
});

test("KEY+=ID leaves a stored list that cannot be read as it is", async () => {
  const stored = { team_blocklist: [7, { id: 8 }] };
  await world.db.run(sql`insert into settings values ('signals-scout-suggestions', ${JSON.stringify(stored)})`);
  expect((await run("settings set team_blocklist+=9")).status).toBe(2);
  expect(await world.rows(sql`select value from settings`)).toEqual([{ value: stored }]);
});

test("coverage keeps what its limits leave out apart from the rows that were left out of a file", async () => {
  const log = await scratchFile(
    "log.csv",
    `event_time,query_id,log_comment\n${"2026-03-16 10:00:00,q,{}\n".repeat(2)}`,
  );
  const { json } = await forerunner(["coverage", "--json", "--query-log", log, "--now", "2026-03-16T12:00:00Z"]);
  expect(json().left_out_of_files).toMatchObject([{ file: log, rows: 1 }]);
  expect(json().left_out).toContainEqual(expect.objectContaining({ reason: "below_cut" }));
});

test("status says what scans cost yesterday, and with doctor what to raise to keep up", async () => {
  await world.db.run(sql`insert into projects (id, ai_approved) select n, true from generate_series(1, 4000) n`);
  await world.db.run(sql`insert into scan_costs values (gen_random_uuid(), ${new Date(world.ago(86_400_000))}, 12.5)`);
  await world.enable();
  const { stdout } = await run("status");
  const advice = "settings set max_children_per_tick=14";
  expect(stdout).toMatch(/4,000 of 4,000 eligible projects overdue.*\n.*\$12\.50 yesterday, none reported today/);
  expect(stdout).toContain(advice);
  expect((await probe("backlog")).fix).toContain(advice);
});

test("backtest with no history says so, and prints no table", async () => {
  expect((await run("backtest")).stdout).toMatch(/^There is no scan history[^%]*$/);
});

const troubles = async (env = {}) => {
  const { findings } = (await run("doctor --json", { ...application.env, ...env })).json();
  return Object.fromEntries(
    findings
      .filter(({ status }) => status !== "ok")
      .map(({ check, status, detail, fix }) => [check, `${status}: ${detail} -> ${fix}`]),
  );
};
const asUser = (readonly: number) => {
  world.fault = ({ service, url, pass }) =>
    service === "clickhouse" ? pass({ url: new URL(`${url}&readonly=${readonly}`) }) : undefined;
};

async function makeSound() {
  await world.addActive("a");
  await world.enable();
  await world.addLog(
    world.runs(1, { kind: "WebQ" }, 1),
    world.runs(1, { kind: "WebQ" }, 1, { at: world.ago(14.5 * 86_400_000) }),
  );
  asUser(2);
}

test("doctor passes a sound stage with a read-only user", async () => {
  await makeSound();
  expect(await troubles()).toEqual({});
});

test("doctor takes a log that is shorter than the lookback, and warns of one that could not bridge a day's outage", async () => {
  await world.addLog(world.runs(1, { kind: "WebQ" }, 1, { at: world.ago(DAY / 2) }));
  expect(await probe("query log")).toMatchObject({ status: "warn", detail: expect.stringContaining("only 0.5 days") });
  await world.addLog(world.runs(1, { kind: "WebQ" }, 1, { at: world.ago(3 * DAY) }));
  expect(await probe("query log")).toMatchObject({
    status: "ok",
    detail: expect.stringMatching(/3.0 days.*lookback of 14/),
  });
});

test("doctor says up to when the demand store is complete, and warns when a limit binds", async () => {
  expect((await probe("demand store")).detail).toContain("not filled yet");
  await world.addLog(world.runs(7, { kind: "WebQ" }, 1));
  await select(world);
  expect((await probe("demand store")).detail).toContain("complete up to 2026-03-16");
  await world.db.run(sql`update demand_days set is_trimmed = true`);
  expect(await probe("demand store")).toMatchObject({
    status: "warn",
    detail: expect.stringContaining("1 project (7)"),
  });
});

test("doctor says how to fix each fault", { tags: "slow" }, async () => {
  await makeSound();
  await world.clickhouse(
    "CREATE TABLE by_time (team_id UInt32, timestamp DateTime, event String) ENGINE = MergeTree ORDER BY (timestamp, team_id)",
  );
  const missing = `${world.host.env.CHECK_DLQ_URL}-gone`;
  expect(
    await troubles({
      EVENTS_TABLE: "by_time",
      QUERY_KIND_PREFIX: "Other",
      EVENT_BUS_NAME: "other",
      UPSTASH_REDIS_REST_TOKEN: "x",
      CHECK_DLQ_URL: missing,
    }),
  ).toEqual({
    "primary key": expect.stringMatching(/^warn: .* -> Point EVENTS_TABLE/),
    "activity read": expect.stringMatching(/^fail: .*does not fit/),
    "tagged queries": expect.stringMatching(/0 that meet tag.only.*query.kind.*"Other"/),
    Redis: expect.stringMatching(/^fail: .*WRONGPASS/),
    "check queue": expect.stringMatching(/^fail: .* -> Deploy, and run this/),
    "event bus": expect.stringMatching(/^fail/),
  });
  expect((await troubles({ EVENTS_TIME_COLUMN: "at" }))["events table"]).toMatch(
    /no column at -> Set EVENTS_TIME_COLUMN/,
  );
  asUser(1);
  expect((await troubles()).ClickHouse).toMatch(/^fail: .*readonly = 2/);
});

test("try reads the user's ClickHouse as a readonly = 2 user and touches nothing else; readonly = 1 is refused with the fix", {
  tags: "slow",
}, async () => {
  await world.clickhouse(
    "CREATE TABLE theirs (team_id Int64, timestamp DateTime, event String) ENGINE = MergeTree ORDER BY team_id",
  );
  await world.clickhouse(
    `INSERT INTO theirs SELECT if(number < 5, 8, 7), ${world.ago(60_000) / 1000} - number * 3600, 'x' FROM numbers(200)`,
  );
  await world.addLog(world.runs(7, { kind: "WebQ" }, 2));
  application.reset();
  world.calls.length = 0;
  asUser(2);
  const env = { EVENTS_TABLE: "theirs", ...application.env, SCAN_URL: application.url };
  const result = (await run(`try --json --now ${world.time.toISOString()}`, env)).json();
  expect(result).toMatchObject({
    projects: [
      { id: "7", decision: "scan" },
      { id: "8", decision: "low_activity", events: 5 },
    ],
    selection: [{ demand: 2 }],
  });
  expect(world.calls.filter(({ service, body }) => service !== "clickhouse" || !/^\s*SELECT/.test(body))).toEqual([]);
  expect(application.requests).toEqual([]);

  asUser(1);
  expect(await run("try", env)).toMatchObject({ status: 2, stderr: expect.stringContaining("SETTINGS readonly = 2") });
});

test("try leaves out the ids of the user's table that cannot be projects, and reads any name", {
  tags: "slow",
}, async () => {
  await world.clickhouse(`INSERT INTO events SELECT arrayJoin(['ok', repeat('x', 129), 'nul\\0', unhex('ff'), '..']),
    ${world.ago(60_000) / 1000} - number * 3600, concat('error\\0', unhex('ff5c27')) FROM numbers(200)`);
  const { status, stderr, json } = await run(`try --json --now ${world.time.toISOString()}`);
  expect([status, stderr, json()]).toMatchObject([
    0,
    expect.stringContaining("Left out 4 ids"),
    { projects: [{ id: "ok", decision: "scan" }], suggestions: [{ items: [{ id: "error-spikes" }] }] },
  ]);
});
