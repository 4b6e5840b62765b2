// How an assessment reads the log. What it then says is tested in packages/assessment.
import { expect, test } from "vitest";
import { assess } from "../packages/assessment/assess.ts";
import { savingsJson } from "../packages/cli/savings.ts";
import { readSettings } from "../packages/settings/store.ts";
import { simulate } from "./judge/cache.ts";
import { DAY, fleetAsks } from "./judge/fleet.ts";
import { asRows, FIRST_DAY, SILENT_PROFILE } from "./support/judged.ts";
import { useWorld } from "./support/use-world.ts";

const world = await useWorld();
const DAYS = 6;
const FLEET = { seed: "assessment", projects: 8, start: FIRST_DAY, days: DAYS };

async function addLog(asks, application) {
  world.configure(SILENT_PROFILE);
  // Most of the work is to learn the forecast, which happens with each selection.
  await world.set({ WEB_ANALYTICS_WARMING_SELECTION_TTL_SECONDS: DAY });
  world.time = new Date((FIRST_DAY + DAYS * DAY) * 1000);
  await world.addLog(asRows(simulate(asks, application).log));
}

async function assessed() {
  const settings = await readSettings(world.db);
  const has = { log: true, events: false, projects: false };
  const subject = {
    kind: "files",
    host: world.host,
    db: world.db,
    settings,
    before: settings,
    assignments: [],
    has,
    leftOut: [],
  };
  world.calls.length = 0;
  const assessment = await assess(subject, { days: 28, progress() {} });
  return { json: savingsJson(assessment).warming, reads: world.logReads() };
}

test("the log is read once, and a setting's figure does not depend on which setting is in force", async () => {
  await addLog(fleetAsks(FLEET), { ttl: 3600 });
  const usual = await assessed();
  expect([usual.reads, usual.json.fit]).toEqual([["trace"], { fits: true, recomputed_share: 0 }]);

  await world.set({ WEB_ANALYTICS_WARMING_MIN_CHANCE: 0 });
  const figures = ({ json }) => json.policies.map(({ in_force, ...policy }) => policy);
  expect(figures(await assessed())).toEqual(figures(usual));
});

test("dates that the profile does not list take one more read", { tags: "slow" }, async () => {
  const dated = fleetAsks(FLEET).map((ask) => ({
    ...ask,
    query: { ...ask.query, range: new Date(ask.at * 1000).toISOString().slice(0, 10) },
  }));
  await addLog(dated, { ttl: 3600 });
  const { reads, json } = await assessed();
  expect([reads, json.date_fields]).toEqual([["trace", "trace"], ["range"]]);
});
