import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { afterAll, expect, test } from "vitest";
import { forerunner, scratchDir, scratchFile } from "../support/cli.ts";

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
  const page = await openReport("--sample");
  expect(await page.innerText("h1")).toContain("simulated");
  expect((await page.innerText(".summary")).split(/\. (?=[A-Z])/)).toHaveLength(4);
  expect(
    await page
      .locator("section svg:has([aria-label=dot] circle, [aria-label=rect] rect, [aria-label=line] path)")
      .count(),
  ).toBe(7);
  expect(await page.innerText("body")).not.toMatch(/NaN|undefined|Infinity/);

  const backgrounds = new Set();
  for (const [width, colorScheme] of [
    [1200, "light"],
    [360, "dark"],
  ] as const) {
    await page.setViewportSize({ width, height: 800 });
    await page.emulateMedia({ colorScheme });
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(width);
    backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
  }
  expect(backgrounds.size).toBe(2);
});

test("a project named <script> shows as that text, and a report with no history says so", async () => {
  const names = ["<script>", "</title></svg><img src=x onerror=alert(1)>&amp;"];
  const projects = await scratchFile("projects.csv", `id,name,ai_approved\n1,${names[0]},t\n2,${names[1]},t\n`);
  const page = await openReport("--projects", projects);
  expect(await page.locator("td:first-child").allInnerTexts()).toEqual(expect.arrayContaining(names));
  expect(await page.locator("circle title").allTextContents()).toEqual(
    expect.arrayContaining(names.map((name) => `${name}: 0 events, 0 days`)),
  );
  expect(await page.locator("script, img").count()).toBe(0);
  expect(await page.innerText(".summary")).toContain("no scan history");
});
