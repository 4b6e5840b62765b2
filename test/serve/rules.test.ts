// The committed Prometheus rules, evaluated by Prometheus's own `promtool`.
import { spawnSync } from "node:child_process";
import { resolve } from "node:path";
import { expect, test } from "vitest";
import { scratchFile } from "../support/scratch.ts";

/**
 * `series` have a value a minute, in promtool's notation: `1x9` is ten ones, `0+2x9` rises by 2, and `_x9` is a gap.
 * `firing` gives, for some minutes, the jobs for which the alert must fire then.
 */
async function complaints(alert: string, series: Record<string, string>, firing: Record<number, string[]>) {
  const promql_expr_test = Object.entries(firing).map(([minute, jobs]) => ({
    expr: `count by (job) (ALERTS{alertname="${alert}", alertstate="firing"})`,
    eval_time: `${minute}m`,
    exp_samples: jobs.map((job) => ({ labels: job ? `{job="${job}"}` : "{}", value: 1 })),
  }));
  const input_series = Object.entries(series).map(([name, values]) => ({ series: `forerunner_${name}`, values }));
  const tests = [{ interval: "1m", input_series, promql_expr_test }];
  const file = await scratchFile(
    "test.yml",
    JSON.stringify({ rule_files: [resolve("serve/prometheus-rules.yml")], tests }),
  );
  const { status, stdout, stderr, error } = spawnSync("promtool", ["test", "rules", file], { encoding: "utf8" });
  if (error) throw new Error("This needs promtool: apt-get install prometheus", { cause: error });
  return status === 0 ? "" : stdout + stderr;
}

test("NotRunning fires for the one of two stages that has died, and ends when it is back", async () => {
  const series = { 'healthy{job="staging"}': "1x9 stale _x189 1x20", 'healthy{job="production"}': "1x220" };
  expect(await complaints("NotRunning", series, { 9: [], 16: ["staging"], 199: ["staging"], 202: [] })).toBe("");
});

test("NotRunning waits until no process of a stage is healthy", async () => {
  const series = { 'healthy{job="a",instance="1"}': "1x4 stale", 'healthy{job="a",instance="2"}': "1x19 0x20" };
  expect(await complaints("NotRunning", series, { 19: [], 26: ["a"] })).toBe("");
});

test("NotRunning fires if no stage has ever been scraped", async () => {
  expect(await complaints("NotRunning", {}, { 6: [""] })).toBe("");
});

/** A counter that rises once in each period, this many times, and then stays. */
function runs(count: number, period: number) {
  const periods = Array.from({ length: count }, (_, done) => `${done}x${period - 1}`);
  return `${periods.join(" ")} ${count}x${(6 - count) * period}`;
}

test.each([
  ["PlannerNotFinished", "planner", 30],
  ["SelectorNotFinished", "selector", 60],
  ["WarmPlannerNotFinished", "warm_planner", 60],
])("%s fires three periods after the last run that finished, and not for a new stage", async (alert, name, period) => {
  const series = {
    [`${name}_finished_total{job="stuck"}`]: runs(1, period),
    [`${name}_finished_total{job="well"}`]: runs(6, period),
  };
  const firing = { [period - 1]: [], [4 * period - 2]: [], [4 * period + 2]: ["stuck"] };
  expect(await complaints(alert, series, firing)).toBe("");
});

test("SelectorNotFinished fires for a process that is killed at each run and started again", async () => {
  const series = { 'selector_finished_total{job="a"}': `0x9 1x49 ${"stale _x2 0x56 ".repeat(3)}`.trim() };
  expect(await complaints("SelectorNotFinished", series, { 185: [], 195: ["a"] })).toBe("");
});

test("MessagesFailing fires once a message has failed for the third time", async () => {
  const series = { 'messages_failed_repeatedly_total{job="a"}': "0x11 1x10" };
  expect(await complaints("MessagesFailing", series, { 11: [], 13: ["a"] })).toBe("");
});

test("ScansFailing fires at the first tick whose scans all fail, though as many succeeded at the tick before", async () => {
  const series = { 'scans_completed_total{job="a"}': "0x9 20x60", 'scans_failed_total{job="a"}': "0x39 20x30" };
  expect(await complaints("ScansFailing", series, { 39: [], 42: ["a"] })).toBe("");
});
