// A ClickHouse user may have the analyzer that was the default before 24.3. Each of our reads is sent under both.
import { beforeEach, expect, test } from "vitest";
import { assess } from "../../packages/assessment/assess.ts";
import { DAY, HOUR } from "../../packages/runtime/time.ts";
import { readSettings } from "../../packages/settings/store.ts";
import { traceFunnel } from "../../packages/warming/ingest/funnel.ts";
import { coverageOfLog } from "../../packages/warming/select/read-coverage.ts";
import { explainWarming } from "../../packages/warming/send/explain.ts";
import { datedProfile } from "../support/judged.ts";
import { range } from "../support/random.ts";
import { usePasses } from "../support/use-passes.ts";

const { world, application, pass } = await usePasses();

/** The reads that were compared, and those of them that differed. */
let [compared, differing]: string[][] = [[], []];

beforeEach(() => {
  [compared, differing] = [[], []];
  const rowsOf = async (answer: Response) => `${answer.status} ${(await answer.text()).split("\n").sort()}`;
  world.fault = async ({ service, url, body, pass }) => {
    if (service !== "clickhouse") return;
    const old = await pass({ url: new URL(`${url}&enable_analyzer=0`) });
    const form = body.replace(/\d+/g, "");
    if (!/^\s*(SELECT|WITH)/.test(body) || compared.includes(form)) return old;
    compared.push(form);
    const [underOld, underNew] = [await rowsOf(old.clone()), await rowsOf(await pass())];
    if (underOld !== underNew) differing.push(`${body.slice(0, 200)}\n${underOld}\n${underNew}`);
    return old;
  };
});

async function assessStage(has: object, untagged?: string) {
  const settings = await readSettings(world.db);
  const { host, db } = world;
  const subject = { kind: "stage", host, db, settings, before: settings, assignments: [], leftOut: [], has, untagged };
  expect((await assess(subject, { days: 3, progress() {} })).hasFailed).toBe(false);
}

const unsent = (parts: string[]) => parts.filter((part) => !compared.some((form) => form.includes(part)));

test("checks, scans and their evidence read the same", async () => {
  await world.addProjects("1", "2", { id: "3", parent_id: "1" });
  await world.addEvents(world.activity("1", 900, 60), world.activity("3", 90, 9, "error"), world.activity("2", 3, 3));
  await world.enable({ unchanged_refresh_days: 28, refresh_days: 1 });
  for (const _ of range(2)) {
    await world.tick(["check", "scan"]);
    world.advance(DAY);
    await world.addEvents(world.activity("1", 15, 1));
  }
  await assessStage({ events: true, projects: true });
  expect([differing, compared.length]).toEqual([[], 8]);
});

test("the log reads the same, with dates that move and without tags", async () => {
  world.configure({ ...application.env, ...datedProfile("from") });
  const settings = await world.set({ WEB_ANALYTICS_WARMING_DAYS: 1 });
  const sqlRow = { id: "q", time: world.ago(HOUR), ms: 900, untagged: { query: "SELECT a WHERE site = 7" } };
  await world.addLog(
    [sqlRow],
    ...range(20).map((n) =>
      world.runs(1 + (n >> 1), { kind: "WebQ", from: `2026-03-1${4 - (n % 2)}` }, 2, {
        at: world.ago((n % 2) * DAY + 2 * HOUR),
        ms: 900,
      }),
    ),
  );
  await pass();
  await explainWarming(world.host, world.db, settings, "1");
  await coverageOfLog(await world.reader(), settings, world.time);
  await traceFunnel(await world.reader(), settings, world.time);
  await assessStage({ log: true });
  await assessStage({ log: true }, "site");
  expect(differing).toEqual([]);
  expect(unsent(["forerunner: count", "forerunner: ingest", "forerunner: trace"])).toEqual([]);
});
