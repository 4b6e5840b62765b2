import { expect, test } from "vitest";
import { startMetrics } from "./metrics.ts";
import { prometheusRules } from "./rules.ts";

test("the committed rules are those of the table of alarms", async () => {
  await expect(prometheusRules()).toMatchFileSnapshot("../../../serve/prometheus-rules.yml");
});

test("every series that a rule reads is one that serve gives", async () => {
  const depthOf = async () => ({ waiting: 0, in_flight: 0, dead_letters: 0 });
  const metrics = startMetrics({ depthOf }, async () => true);
  const given = async () => (await (await metrics.answer()).text()).match(/^forerunner_\S+/gm);
  const read = [...new Set(prometheusRules().match(/forerunner_\w+(\{.*?\})?/g))];
  const lacking = async () => given().then((all) => read.filter((series) => !all.includes(series)));
  expect(await lacking()).toEqual(["forerunner_hours_overdue"]);
  expect(await (await metrics.answer()).text()).not.toMatch(/^(?!forerunner_|#)./m);
  metrics.count("HoursOverdue", 3);
  expect(await lacking()).toEqual([]);
});
