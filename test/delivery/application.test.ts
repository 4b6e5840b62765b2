import { spawn } from "node:child_process";
import { symlinkSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { listen } from "../../packages/hosts/local/front.ts";
import { forerunner, startLocal } from "../support/cli.ts";
import { codeBlocks } from "../support/docs.ts";
import { BIN, NODE_COMPILE_CACHE, outcome, until } from "../support/processes.ts";
import { scratchDir, scratchFile } from "../support/scratch.ts";

const PAGE = "docs/application.md";

test("the docs' application is selected and warmed by its profile alone, and again on request after a data load", async () => {
  const free = await listen(() => new Response());
  await free.close();
  const [start, steps] = codeBlocks(PAGE, "sh").map((block) => block.replaceAll("8090", new URL(free.url).port));
  const [variables, command] = start.trim().split("\n");
  const env = Object.fromEntries(
    variables
      .split(" ")
      .slice(1)
      .map((assignment) => assignment.split("=")),
  );
  const cwd = scratchDir();
  writeFileSync(join(cwd, "app.mjs"), codeBlocks(PAGE, "js")[0]);
  writeFileSync(join(cwd, "profile.json"), codeBlocks(PAGE, "json")[0]);
  symlinkSync(resolve("node_modules"), join(cwd, "node_modules"));
  const local = await startLocal(
    join(cwd, ".forerunner"),
    command.replace("profile.json", join(cwd, "$&")).split(" ").slice(2),
    env,
  );

  const PATH = [dirname(process.execPath), process.env.PATH].join(delimiter);
  const script = `trap 'kill $app 2>/dev/null || true' EXIT\nforerunner() { node ${BIN} "$@"; }\n${steps}\n${codeBlocks("docs/requests.md", "sh").join("\n")}`;
  const { status, stdout } = await outcome(
    spawn("bash", ["-e", "-c", script], { cwd, env: { PATH, NODE_COMPILE_CACHE, PORT: env.PORT } }),
  );
  const answers = stdout.split("\n").filter((line) => line.startsWith('{"rows"'));
  const shown = answers
    .map((line) => JSON.parse(line))
    .map(({ rows, meta }) => `${rows[0].events} ${meta.cached ? "hit" : "miss"}`);
  expect(status).toBe(0);
  expect(stdout).toContain("1 warmed");
  expect(shown).toEqual(["0 miss", "0 hit", "0 hit", "0 miss", "0 hit", "5 hit"]);

  // Its warm is no demand, and its hits do not lower the cost.
  await local.run("selection", "--refresh");
  const [{ demand, variants }] = (await local.run("explain", "acme", "--json")).json().warming.shapes;
  expect([demand, variants[0].cost_ms >= 300]).toEqual([6, true]);
});

test("the docs' application serves a hit while ClickHouse hangs or fails, and a request that is too long to tag", async () => {
  let answer = async (request: Request) => {
    const isTooLong = (new URL(request.url).searchParams.get("log_comment") ?? "").length > 128 * 1024;
    return isTooLong ? new Response("Field value too long", { status: 500 }) : Response.json({ data: [] });
  };
  const [clickhouse, free] = [await listen((request) => answer(request)), await listen(() => new Response())];
  await free.close();
  const env = { CLICKHOUSE_URL: clickhouse.url, PORT: new URL(free.url).port };
  const app = spawn(process.execPath, ["--input-type=module", "-e", codeBlocks(PAGE, "js")[0]], { env });
  onTestFinished(async () => void (app.kill() && (await clickhouse.close())));
  const ask = async (request: string) =>
    (await (await fetch(free.url, { method: "POST", body: JSON.stringify({ org: "acme", request }) })).json()).meta
      .cached;
  await until(() => fetch(free.url).catch(() => false));

  expect([await ask("x".repeat(200_000)), await ask("short")]).toEqual([false, false]);
  for (const trouble of [async () => new Response("down", { status: 500 }), () => new Promise<Response>(() => {})]) {
    answer = trouble;
    expect([await ask("short"), await ask("short")]).toEqual([true, true]);
  }
});

test.each([["try"], ["local"], ["savings"], ["coverage"], ["backtest"], ["report", "--out", "unwritten.html"]])(
  "%s refuses a bad profile before anything starts",
  async (...command) => {
    const profile = await scratchFile("app.json", '{"tag": {"project": "org"}}');
    const log = await scratchFile("log.csv", "event_time,log_comment\n");
    expect(await forerunner([...command, "--query-log", log, "--application", profile])).toMatchObject({
      status: 2,
      stdout: "",
      stderr: `error: ${profile}: tag.query: is required\n`,
    });
  },
);

test("try shows where another application's rows went, and its profile then selects them", async () => {
  const row = `2026-03-16 10:00:00\t${JSON.stringify({ site_id: 4, params: { period: "7d" } })}\n`;
  const data = [
    "--query-log",
    await scratchFile("log.tsv", `event_time\tlog_comment\n${row}${row}`),
    "--now",
    "2026-03-16T12:00:00Z",
  ];
  const { stdout } = await forerunner(["try", ...data]);
  expect(stdout).toMatch(/with a JSON comment +2\nwith a project in "team_id" +0/);
  expect(stdout).toMatch(/fields: params, params.period, site_id\.[\s\S]*--application FILE/);

  const profile = await scratchFile(
    "app.json",
    '\ufeff{"tag": {"project": "site_id", "query": "params", "ours": {"by": "it\'s us"}}}',
  );
  expect((await forerunner(["try", "--json", ...data, "--application", profile])).json().selection).toEqual([
    { project_id: "4", demand: 2, query: { period: "7d" } },
  ]);
});
