import { execFileSync, spawn } from "node:child_process";
import { delimiter, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium, type Page } from "playwright-core";
import { afterAll, expect, test } from "vitest";
import { renderReport } from "../../packages/report/page.ts";
import { describeMissed } from "../../packages/warming/payoff/missed.ts";
import { simulate } from "../judge/cache.ts";
import { asksBehind, CACHES } from "../judge/caches.ts";
import { assessed, assessedLog } from "../support/assessed.ts";
import { forerunner, startLocal } from "../support/cli.ts";
import { FIRST_DAY } from "../support/judged.ts";
import { NODE_COMPILE_CACHE, outcome } from "../support/processes.ts";
import { range } from "../support/random.ts";
import { scratchDir, scratchFile } from "../support/scratch.ts";

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
});
afterAll(() => browser.close());

/** Opens a report, and holds it to what every report must be: offline, in plain words, and with its summary on a phone's first screen. */
async function open(out: string) {
  const page = await browser.newPage({ viewport: { width: 375, height: 667 } });
  const requests: string[] = [];
  page.on("request", (request) => requests.push(request.url()));
  await page.goto(pathToFileURL(out).href);
  expect(requests).toHaveLength(1);
  expect(await page.innerText("body")).not.toMatch(/NaN|undefined|Infinity|`|scouts?\b|Deploy|Change nothing/);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(375);
  const { y, height } = await page.locator(".summary").boundingBox();
  expect(y + height).toBeLessThan(667);
  const brokenWords = await page.locator("td, th").evaluateAll((cells) =>
    cells.flatMap(({ firstChild: text }) =>
      [...(text?.textContent ?? "").matchAll(/\w+/g)].flatMap(({ 0: word, index }) => {
        const range = new Range();
        range.setStart(text, index);
        range.setEnd(text, index + word.length);
        return range.getClientRects().length > 1 ? [word] : [];
      }),
    ),
  );
  expect(brokenWords).toEqual([]);
  return page;
}

async function openReport(...args: string[]) {
  const out = join(scratchDir(), "it's a report.html");
  expect(await forerunner(["report", "--out", out, ...args])).toMatchObject({ status: 0 });
  return open(out);
}

const PATH = [dirname(process.execPath), process.env.PATH].join(delimiter);
const inShell = (command: string) => outcome(spawn("bash", ["-c", command], { env: { PATH, NODE_COMPILE_CACHE } }));

/** Runs each command on the page as it is printed, and gives how many there were. */
async function runCommands(page: Page, hasText = "") {
  const commands = await page.locator("code.command", { hasText }).allInnerTexts();
  for (const command of commands) expect(await inShell(command)).toMatchObject({ status: 0 });
  return commands.length;
}

/** A finding of the first screen, and the card that gives more about it. */
const finding = (page: Page, section: string, title: string) =>
  page.innerText(`.summary .${section} p:has(strong:text-is("${title}:"))`);
const card = (page: Page, title: string) => page.locator(`.cards section:has(h3:text-is("${title}"))`);

test("the sample says that it is simulated, draws every chart, and fits wide and narrow, light and dark", async () => {
  const page = await openReport("--sample", "--now", "2026-03-18T15:00:00Z");
  expect(await page.innerText("h1")).toContain("simulated");
  expect(await page.locator(".summary h2").allTextContents()).toEqual([
    "What is failing",
    "What was measured",
    "What is estimated",
  ]);
  expect(await finding(page, "measured", "Scans")).toMatch(/\$[\d,.]+ was spent/);
  expect(await finding(page, "estimated", "Warming")).toContain("if all users and servers share one cache");
  expect(await page.innerText(".changes")).toMatch(/Gain: .*Price: .*unchanged_refresh_days=28/s);
  expect(
    await page
      .locator(
        "figure svg:has([aria-label=dot] circle, [aria-label=rect] rect, [aria-label=bar] rect, [aria-label=line] path)",
      )
      .count(),
  ).toBe(7);
  expect(await page.locator("tr.judged").count()).toBe(2);

  const backgrounds = new Set();
  for (const [width, colorScheme] of [
    [1200, "light"],
    [375, "dark"],
  ] as const) {
    await page.setViewportSize({ width, height: 800 });
    await page.emulateMedia({ colorScheme });
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(width);
    backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
  }
  expect(backgrounds.size).toBe(2);

  await page.emulateMedia({ media: "print" });
  const styles = (selector: string, property: string) =>
    page
      .locator(selector)
      .evaluateAll((all, name) => [...new Set(all.map((one) => getComputedStyle(one)[name]))], property);
  // The width of A4 inside its margins.
  await page.setViewportSize({ width: 703, height: 1000 });
  expect(
    await page.locator(".scroll").evaluateAll((all) => all.filter((one) => one.scrollWidth > one.clientWidth).length),
  ).toBe(0);
  expect(await styles("section", "breakInside")).toEqual(["avoid"]);
  expect((await styles(".legend rect", "fill")).length).toBeGreaterThan(4);
});

test("with all that can fail at once, the first screen of a phone still has every finding", async () => {
  const failed = (title: string, finding: string) => ({ title, finding, notes: ["What to do."] });
  const { application } = CACHES["one for each user"];
  const { log } = simulate(
    asksBehind(CACHES["one for each user"], { seed: 1, projects: 4, start: FIRST_DAY, days: 4 }),
    application,
  );
  const { warming, subject, now } = await assessedLog(log, 4);
  const missed = describeMissed({ seconds: 7200, forecast_seconds: 9000, share: 0.8 });
  const failures = [
    failed(
      "Warms",
      'The pass of 2026-03-16 10:05 UTC failed. No warm succeeded; the last failure was "HTTP 401", so WARM_TOKEN is probably wrong.',
    ),
    failed("Missed warms", `In the latest passes, ${missed}.`),
  ];
  const assessment = assessed({ warming: { ...warming, failures }, settings: subject.settings, kind: "stage", now });
  const page = await open(await scratchFile("report.html", await renderReport(assessment, () => undefined)));
  expect(await page.locator(".summary .failing strong").allInnerTexts()).toEqual(["Warms:", "Missed warms:", "Cache:"]);
});

test("a project named <script> shows as that text, and a report with no history says so", async () => {
  const names = ["<script>", "</title></svg><img src=x onerror=alert(1)>&amp;"];
  const projects = await scratchFile("projects.csv", `id,name,ai_approved\n1,${names[0]},t\n2,${names[1]},t\n`);
  const events = await scratchFile("events.csv", "team_id,timestamp\n3,2020-05-20\n");
  const page = await openReport("--projects", projects, "--events", events, "--now", "2020-05-21");
  expect(await page.locator("circle title").allTextContents()).toEqual(
    expect.arrayContaining(names.map((name) => `${name}: 0 events, 0 days; skipped as quiet`)),
  );
  expect(await page.locator("script, img").count()).toBe(0);
  expect(await page.innerText("body")).toMatch(/No query log was given.*no scan history/s);
});

const COMMENT = JSON.stringify({ team_id: 1, query: { kind: "WebQ" } });
/** One request each morning of May 2020, with no durations. */
const untimedLog = () =>
  scratchFile(
    "log.tsv",
    [
      "event_time\tlog_comment",
      ...range(28).map((day) => `2020-05-${day + 1} 09:${10 + ((day * day * 7) % 47)}\t${COMMENT}`),
    ].join("\n"),
  );

test("an old export is not called quiet, and what undermines a figure stands beside it", async () => {
  const events = await scratchFile("events.csv", "team_id,timestamp\n1,2020-05-20\nNULL,2020-05-20\n");
  const page = await openReport("--events", events, "--query-log", await untimedLog());
  expect(await finding(page, "estimated", "Bill for scans")).toMatch(/No estimate.*add --now 2020-05-20/);
  expect(await card(page, "Warming").innerText()).toMatch(
    /% less.*no query_duration_ms.*The log ended [\d,]+ days ago/s,
  );
  const body = await page.innerText("body");
  // Without durations, no time is real.
  expect(body).not.toMatch(/\d (s|minutes|hours) of/);
  expect(body).toContain("1 row with no project id");
  expect(body).not.toContain("quiet");
  expect(await page.innerText("tr.judged")).toContain("(default)");
});

test("--out may not name a file that is read, and a file with no tags is told of --untagged", async () => {
  const log = await scratchFile("log.csv", "event_time,query\n2020-05-20,SELECT 1\n");
  const stderr = async (out: string) => (await forerunner(["report", "--query-log", log, "--out", out])).stderr;
  expect(await stderr(`${dirname(log)}/./log.csv`)).toContain("would overwrite it");
  expect(await stderr(`${log}.html`)).toMatch(/no column "log_comment".*--untagged NAME/);
});

test("a log that stopped, a value from --set and a limit that leaves out all each say what they are", async () => {
  const settings = ["MIN_CHANCE=0.1", "MIN_WAIT_MS=5000", "WARMING_ENABLED=false"].flatMap((one) => ["--set", one]);
  const page = await openReport("--query-log", await untimedLog(), "--now", "2020-06-07", ...settings);
  expect(await card(page, "Warming").innerText()).toContain("The last request is from 2020-05-28");
  expect(await page.innerText("tr.judged")).toContain("0.1 (with --set)");
  expect(await page.innerText("tr:has-text('MIN_WAIT_MS')")).toMatch(/faster than 5000 ms.*100\.0%/);
  expect(await finding(page, "estimated", "Warming")).toContain("MIN_WAIT_MS");

  // The command that tries a change runs as it is printed, and leaves this report as it is.
  expect(await runCommands(page, "WARMING_ENABLED=true")).toBe(1);
  await page.reload();
  expect(await page.innerText("body")).toContain("Switching warming on");
  await page.goto(page.url().replace(".html", "-next.html"));
  expect(await page.innerText("body")).not.toContain("Switching warming on");
});

test("on a running stack it gives the real causes, draws projects as they are treated, and its commands work", async () => {
  const [dir, NOW] = [scratchDir(), "2020-05-20T12:00:00Z"];
  const active = range(60).flatMap((id) => range(120).map((n) => `p${id},2020-05-${10 + (n % 5)}`));
  const events = ["team_id,timestamp", ...active, "allowed,2020-05-20", "quiet,2020-05-20"].join("\n");
  const settings = ["eligibility_tier=4", "team_allowlist=allowed", "team_blocklist=p0", "audit_share=0.001"];
  const local = await startLocal(dir, [
    ...["--no-schedule", "--now", NOW, "--events", await scratchFile("events.csv", events)],
    ...settings.flatMap((one) => ["--set", one]),
  ]);
  const out = join(dir, "report.html");
  async function report(options = "") {
    await inShell(`npm run -s forerunner -- report --out ${out} ${options} --local ${dir}`);
    return open(out);
  }

  const off = await report();
  expect(await finding(off, "estimated", "Bill for scans")).toContain("if scans were on");
  expect(await card(off, "Switching scans on").innerText()).toMatch(
    /Gain: 60 projects.*Price: .*npm run -s forerunner -- settings set enabled=true --local/s,
  );
  expect(await off.innerText("body")).toContain("The query log is empty");
  expect(await off.innerText("body")).not.toContain("--application");
  expect(
    (await off.locator("circle title").allTextContents()).filter((title) => !/; scanned$/.test(title)).sort(),
  ).toEqual([
    "allowed: 1 event, 1 day; allowlisted, so always scanned",
    "p0: 120 events, 5 days; never scanned: blocklisted, unseen or not eligible",
    "quiet: 1 event, 1 day; skipped as quiet",
  ]);
  expect(await runCommands(off, "enabled=true")).toBe(1);
  // An audit_share of 0.001 picks no quiet project.
  expect(await runCommands(off, "audit_share")).toBe(1);
  expect((await local.run("settings", "get", "--json")).json()).toMatchObject({ enabled: true, audit_share: 1 });

  const capped = await report("--set max_children_per_tick=1 --set refresh_days=1");
  expect(await card(capped, "Bill for scans").innerText()).toMatch(
    /1,4\d\d scans.*Without --set.*max_children_per_tick allows fewer/s,
  );
  expect(await capped.innerText("body")).not.toContain("avoids another");
  expect(await card(capped, "Keeping up with the projects").innerText()).toMatch(/Gain: .*Price: /s);
});
