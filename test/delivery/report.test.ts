import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { afterAll, expect, test } from "vitest";
import { parseAssignments } from "../../packages/cli/assignments.ts";
import { checkChanges, mendSettings } from "../../packages/settings/settings.ts";
import { forerunner, scratchDir, scratchFile } from "../support/cli.ts";
import { range } from "../support/random.ts";

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
});
afterAll(() => browser.close());

async function openReport(...args: string[]) {
  const out = join(scratchDir(), "report.html");
  expect(await forerunner(["report", "--out", out, ...args])).toMatchObject({ status: 0 });
  const page = await browser.newPage();
  const requests: string[] = [];
  page.on("request", (request) => requests.push(request.url()));
  await page.goto(pathToFileURL(out).href);
  expect(requests).toHaveLength(1);
  return page;
}

test("the sample says that it is simulated, draws every chart, and fits wide and narrow, light and dark", async () => {
  const page = await openReport("--sample", "--now", "2026-03-18T15:00:00Z");
  expect(await page.innerText("h1")).toContain("simulated");
  expect(await page.locator(".summary dt").allInnerTexts()).toEqual([
    "Spent",
    "Saved",
    "Found nothing",
    "Query time spared",
    "Spent",
    "Read",
    "People would be spared",
    "Results last",
  ]);
  const commands = await page.locator(".summary code").allInnerTexts();
  expect(commands).toHaveLength(2);
  for (const command of commands) {
    const changes = parseAssignments(command.replace("forerunner settings set ", "").split(" "));
    expect(checkChanges(mendSettings({}).settings, changes)).toEqual(changes);
  }
  expect(
    await page
      .locator(
        "figure svg:has([aria-label=dot] circle, [aria-label=rect] rect, [aria-label=bar] rect, [aria-label=line] path)",
      )
      .count(),
  ).toBe(6);
  expect(await page.locator("tr.now, tr.advised").count()).toBe(3);
  expect(await page.innerText("body")).not.toMatch(/NaN|undefined|Infinity/);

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
  expect(await styles("section", "breakInside")).toEqual(["avoid"]);
  expect((await styles(".legend rect", "fill")).length).toBeGreaterThan(4);
});

test("a project named <script> shows as that text, and a report with no history says so", async () => {
  const names = ["<script>", "</title></svg><img src=x onerror=alert(1)>&amp;"];
  const projects = await scratchFile("projects.csv", `id,name,ai_approved\n1,${names[0]},t\n2,${names[1]},t\n`);
  const events = await scratchFile("events.csv", "team_id,timestamp\n3,2020-05-20\n");
  const page = await openReport("--projects", projects, "--events", events, "--now", "2020-05-21");
  expect(await page.locator("circle title").allTextContents()).toEqual(
    expect.arrayContaining(names.map((name) => `${name}: 0 events, 0 days`)),
  );
  expect(await page.locator("script, img").count()).toBe(0);
  expect(await page.innerText(".summary")).toMatch(/no scan history.*No query log was given/s);
});

test("an old export is not called quiet, and the half that is known comes first", async () => {
  const comment = JSON.stringify({ team_id: 1, query: { kind: "WebQ" } });
  const log = await scratchFile(
    "log.tsv",
    ["event_time\tlog_comment", ...range(28).map((day) => `2020-05-${day + 1} 09:30\t${comment}`)].join("\n"),
  );
  const events = await scratchFile("events.csv", "team_id,timestamp\n1,2020-05-20\n");
  const page = await openReport("--events", events, "--query-log", log);
  expect(await page.innerText(".summary")).toMatch(
    /^Cache warming.*would be spared.*AI scans.*is not known.*--now 2020-05-20/s,
  );
  expect(await page.innerText("body")).not.toMatch(/quiet|NaN|undefined/);
});
