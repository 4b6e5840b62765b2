// What counts as warmed, by the profile alone.
import { afterAll, beforeEach, expect, test } from "vitest";
import { startApplication } from "../../../test/support/application.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { SECOND } from "../../runtime/time.ts";
import { connectApplication } from "./warm.ts";

const world = await useWorld();
const application = await startApplication(world);
afterAll(application.close);
beforeEach(() => void application.reset());

const CUBE = { pending: { error: "Continue wait" }, done: { "query.measures": { starts_with: "Orders" } } };
const METABASE = { done: { status: "completed" } };
const json = (body: unknown, status = 200) => Response.json(body, { status });

/** With no `warm`, by PostHog's profile. The last of `answers` is given from then on. */
function ask(warm: object | undefined, answers: (() => Response)[], mayRepeat = () => true) {
  const profile = warm && {
    tag: { project: "org", query: "q", ours: { by: "us" } },
    warm: { body: { q: "{query}", force: "{force}" }, ...warm },
  };
  world.configure({ ...application.env, APPLICATION_JSON: JSON.stringify(profile) });
  application.misbehave = () => (answers[application.requests.length - 1] ?? answers.at(-1))();
  return connectApplication(world.host)({ project_id: "7", query: "{}", force: true }, mayRepeat);
}

test.each([
  ["a redirect to a login page", undefined, () => Response.redirect(`${application.url}/projects/login`, 302)],
  ["HTML", undefined, () => new Response("<html>")],
  ["an error", undefined, () => json({ is_cached: false, error: "tenant-text" })],
  ["HTTP 500", undefined, () => json({ is_cached: false }, 500)],
  ["an acceptance", undefined, () => json({ is_cached: false }, 202)],
  ["a job that was only started", undefined, () => json({ job: { id: "a", status: 1 } })],
  ["a flag that is neither true nor false", undefined, () => json({ is_cached: null })],
  ["a failed query's status", undefined, () => json({ query_status: { complete: false, error: true } })],
  ["an answer that misses `done`", METABASE, () => json({ status: "running" })],
  ["an error beside `done`", METABASE, () => json({ status: "completed", error: "tenant-text" })],
])("%s is a failure", async (_, warm, answer) => {
  const found = await ask(warm, [answer]);
  expect([found.kind, application.requests.length]).toEqual(["failed", 1]);
  expect(found.problem).not.toContain("tenant-text");
});

test.each([
  [
    "rows that speak of failures",
    undefined,
    () => json({ is_cached: false, results: [{ status: "failed", error: 1 }] }),
  ],
  ["rows that are pending", METABASE, () => json({ status: "completed", rows: [{ status: "pending" }] })],
  ["a 202 that meets `done`", METABASE, () => json({ status: "completed" }, 202)],
  ["any JSON, under a `done` that asks for nothing", { done: {} }, () => json([])],
  ["a result too long to keep", undefined, () => json({ results: "x".repeat(20_000_000), is_cached: false })],
])("%s is a success", async (_, warm, answer) => {
  expect(await ask(warm, [answer])).toEqual({ kind: "warmed" });
});

const wait = () => json({ error: "Continue wait" });
const running = () => json({ is_cached: true, query_status: { complete: false, error: false } });

test.each([
  ["Cube", CUBE, [wait, wait, () => json({ query: { measures: ["Orders.count"] } })]],
  ["PostHog", undefined, [running, running, () => json({ is_cached: true })]],
])("%s's pending answer is asked for again, a second apart and without force", async (_, warm, answers) => {
  const start = Number(world.time);
  expect([await ask(warm, answers), world.ago(0) - start]).toEqual([{ kind: "warmed" }, 2 * SECOND]);
  expect(application.requests.map(({ text }) => /force_blocking|true/.test(text))).toEqual([true, false, false]);
});

test("with `force_repeats`, a forced warm stays forced while it is pending", async () => {
  await ask({ ...CUBE, force_repeats: true }, [wait, () => json({ query: { measures: ["Orders.count"] } })]);
  expect(application.requests.map(({ text }) => JSON.parse(text).force)).toEqual([true, true]);
});

test("an answer that stays pending fails after 60 seconds, or when no more requests are allowed", async () => {
  const start = Number(world.time);
  expect([(await ask(undefined, [running])).kind, world.ago(0) - start]).toEqual(["timed_out", 60 * SECOND]);
  expect(application.requests).toHaveLength(60);
  application.reset();
  expect([(await ask(CUBE, [wait], () => false)).kind, application.requests.length]).toEqual(["failed", 1]);
});
