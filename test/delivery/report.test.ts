import { execFileSync, spawn } from "node:child_process";
import { delimiter, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium, type Locator, type Page } from "playwright-core";
import { afterAll, expect, test } from "vitest";
import { forerunner, startLocal } from "../support/cli.ts";
import { NODE_COMPILE_CACHE, outcome } from "../support/processes.ts";
import { range } from "../support/random.ts";
import { scratchDir, scratchFile } from "../support/scratch.ts";

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
});
afterAll(() => browser.close());

/** Opens a report, and holds it to what every report must be: offline, in plain words, and legible at 375 px. */
async function open(out: string) {
  const page = await browser.newPage({ viewport: { width: 375, height: 800 } });
  const requests: string[] = [];
  page.on("request", (request) => requests.push(request.url()));
  await page.goto(pathToFileURL(out).href);
  expect(requests).toHaveLength(1);
  expect(await page.innerText("body")).not.toMatch(/NaN|undefined|Infinity|`|scouts?\b|the cut|\(now\)|now:/);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(375);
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
async function runCommands(page: Page | Locator, hasText = "") {
  const commands = await page.locator("code.command", { hasText }).allInnerTexts();
  for (const command of commands) expect(await inShell(command)).toMatchObject({ status: 0 });
  return commands.length;
}

/** The text of a figure on the first screen, with all that stands beside it. */
const figure = (page: Page, label: string) => page.innerText(`.summary div:has(> dt:text-is("${label}")) dd`);
const change = (page: Page) => page.innerText(".summary .advice");

test("the sample says that it is simulated, draws every chart, and fits wide and narrow, light and dark", async () => {
  const page = await openReport("--sample", "--now", "2026-03-18T15:00:00Z");
  expect(await page.innerText("h1")).toContain("simulated");
  expect(await page.locator(".summary dt").allInnerTexts()).toEqual([
    "Bill for scans",
    "People's page waiting",
    "The cache's TTL",
  ]);
  expect(await figure(page, "The cache's TTL")).toMatch(/6 hours\s+as the profile says/);
  expect(await change(page)).toContain("unchanged_refresh_days=28");
  const { y, height } = await page.locator(".summary .advice p").first().boundingBox();
  expect(y + height).toBeLessThan(667);
  expect(
    await page
      .locator(
        "figure svg:has([aria-label=dot] circle, [aria-label=rect] rect, [aria-label=bar] rect, [aria-label=line] path)",
      )
      .count(),
  ).toBe(6);
  expect(await page.locator("tr.judged, tr.advised").count()).toBe(3);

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
  expect(await page.locator("code.command").count()).toBe(3);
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
  expect(await page.innerText(".summary")).toMatch(/No query log was given.*no scan history/s);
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
  expect(await figure(page, "Bill for scans")).toMatch(/^Not known/);
  const waiting = await figure(page, "People's page waiting");
  expect(waiting).toMatch(/% less.*no query_duration_ms.*The log ended [\d,]+ days ago/s);
  // Without durations, no time is real.
  expect(await page.innerText("body")).not.toMatch(/\d (s|minutes|hours) of/);
  expect(await page.innerText(".summary")).toContain("1 row with no project id");
  expect(await page.locator("h2").allInnerTexts()).toEqual(["Cache warming", "AI scans"]);
  expect(await page.innerText("body")).not.toContain("quiet");
  expect(await page.innerText("tr.judged")).toContain("(default)");

  expect(await runCommands(page, "--now")).toBe(1);
  await page.reload();
  expect(await figure(page, "Bill for scans")).toMatch(/^Not known/);
  await page.goto(page.url().replace(".html", "-next.html"));
  expect(await figure(page, "Bill for scans")).not.toMatch(/^Not known/);
});

test("--out may not name a file that is read, and a file with no tags is told of --untagged", async () => {
  const log = await scratchFile("log.csv", "event_time,query\n2020-05-20,SELECT 1\n");
  const stderr = async (out: string) => (await forerunner(["report", "--query-log", log, "--out", out])).stderr;
  expect(await stderr(`${dirname(log)}/./log.csv`)).toContain("would overwrite it");
  expect(await stderr(`${log}.html`)).toMatch(/no column "log_comment".*--untagged NAME/);
});

test("a log that stopped, a value from --set and a limit that leaves out all each say what they are", async () => {
  const settings = ["MIN_CHANCE=0.1", "MIN_WAIT_MS=5000"].flatMap((one) => ["--set", `WEB_ANALYTICS_WARMING_${one}`]);
  const page = await openReport("--query-log", await untimedLog(), "--now", "2020-06-07", ...settings);
  expect(await figure(page, "People's page waiting")).toContain("The last request is from 2020-05-28");
  expect(await page.innerText("tr.judged")).toContain("0.1 (with --set)");
  expect(await page.innerText("tr:has-text('MIN_WAIT_MS')")).toContain("100.0%");
  expect(await change(page)).toContain("MIN_WAIT_MS");
});

test("the command that tries an advised setting runs as it is printed", async () => {
  const page = await openReport("--query-log", await untimedLog(), "--set", "WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT=99");
  expect(await runCommands(page.locator(".summary"), "MIN_QUERY_COUNT=2")).toBe(1);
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
  expect(await figure(off, "Bill for scans")).toContain("Scans are off");
  expect(await change(off)).toMatch(/Switch scans on.*npm run -s forerunner -- settings set enabled=true --local/s);
  expect(await off.innerText("body")).toMatch(/\(set, but off\).*The query log is empty/s);
  expect(await off.innerText("body")).not.toMatch(/will tell|--application/);
  expect(
    (await off.locator("circle title").allTextContents()).filter((title) => !/; scanned$/.test(title)).sort(),
  ).toEqual([
    "allowed: 1 event, 1 day; allowlisted, so always scanned",
    "p0: 120 events, 5 days; never scanned: blocklisted, unseen or not eligible",
    "quiet: 1 event, 1 day; skipped as quiet",
  ]);
  expect(await runCommands(off)).toBe(1);

  const capped = await report("--set max_children_per_tick=1 --set refresh_days=1 --set unseen_after_days=28");
  expect(await figure(capped, "Bill for scans")).toMatch(
    /1,4\d\d scans.*with --set.*max_children_per_tick allows fewer/s,
  );
  expect(await capped.innerText("body")).not.toContain("Skipping them saves");
  expect(await capped.innerText("section:has-text('Scanning again') table")).toContain(
    "not while nobody looks (as set)",
  );

  const on = await report();
  expect(await change(on)).toContain("picks no quiet project");
  await runCommands(on);
  expect((await local.run("settings", "get", "--json")).json()).toMatchObject({ enabled: true, audit_share: 1 });
});
