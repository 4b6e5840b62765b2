// `savings` and the report are two renderings of one assessment.
import { expect, test } from "vitest";
import { assess } from "../packages/assessment/assess.ts";
import { judgeWarming } from "../packages/assessment/warming/judge-warming.ts";
import { describeVerdicts, savingsJson } from "../packages/cli/savings.ts";
import { renderReport } from "../packages/report/page.ts";
import { readSettings } from "../packages/settings/store.ts";
import { simulate } from "./judge/cache.ts";
import { asksBehind, CACHES } from "./judge/caches.ts";
import { dice } from "./judge/dice.ts";
import { DAY, fleetAsks, inOrder } from "./judge/fleet.ts";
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
  const shown = {
    json: savingsJson(assessment).warming,
    text: describeVerdicts(assessment).join(" "),
    page: await renderReport(assessment, () => undefined),
  };
  return { assessment, ...shown, reads: world.logReads() };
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

test("a log that does not fit leads both, and neither advises warming", async () => {
  const cache = CACHES["one for each user"];
  await addLog(asksBehind(cache, FLEET), cache.application);
  const { json, text, page } = await assessed();
  expect([json.fit.fits, json.advice.kind]).toEqual([false, "fix"]);
  expect(text).toMatch(/^The log does not fit.*each server or each user.*would spare.*once the cache is fixed/);
  expect(page).toMatch(/<dl><div><dt>The log and the cache.*once the cache is fixed/s);
  expect(text + page).not.toMatch(/Deploy|Switch warming on|Tag the/);
});

test("with no cache, and people who come back after about 45 minutes, a cache comes first, and its TTL is named", {
  tags: "slow",
}, async () => {
  const firstVisits = fleetAsks({ ...FLEET, reloads: false, pollers: 0 });
  const later = (minutes: number) =>
    firstVisits.map((ask) => ({
      ...ask,
      at: ask.at + 60 * minutes * dice(`${ask.page} ${minutes}`).between(0.8, 1.2),
      page: `${ask.page} ${minutes}`,
    }));
  await addLog(inOrder([...firstVisits, ...later(45)]), { ttl: 0 });
  const { assessment } = await assessed();
  expect(assessment.change.text).toMatch(/cache.*1 hour/s);
  expect(assessment.change.text).not.toMatch(/Deploy|Tag|Switch/);

  // A floor under zero is a limit the other way.
  const { savings } = assessment.warming.replayed;
  Object.assign(savings, { is_floor: true, fit: null, cache: { life_seconds: 3600 } });
  for (const policy of savings.policies) policy.page_waiting_saved = -0.05;
  expect(judgeWarming(assessment.warming, assessment.subject).leading[0].value).toBe("At most 5% more");
});
