import sql from "sql-template-tag";
import { expect, test } from "vitest";
import { forerunner } from "../../../test/support/cli.ts";
import { range } from "../../../test/support/random.ts";
import { storeQueries } from "../../../test/support/stored-demand.ts";
import { useGivenSelection } from "../../../test/support/use-given-selection.ts";
import { usePasses } from "../../../test/support/use-passes.ts";
import { outage } from "../../../test/support/world.ts";
import { HOUR, MINUTE, SECOND } from "../../runtime/time.ts";
import { readPasses, troubleOf } from "../payoff/totals.ts";

const { world, application, lastPass, planNext, pass } = await usePasses({ readsClickHouse: false });
const addShapes = useGivenSelection(world);

const ask = (project: unknown, body?: unknown) => world.api("POST", `/projects/${project}/warm`, body);
const outcomeOf = async ({ body }) => (await world.api("GET", `/warms/${body.id}`)).body;
const send = () => world.drain(["warm"]);
/** Each request that the application got, as "project n", with a "!" if it was forced. */
const received = () =>
  application.requests.map(({ project, text }) => {
    const { query, refresh } = JSON.parse(text);
    return `${project} ${query.n}${refresh === "force_blocking" ? "!" : ""}`;
  });
/** Runs `work` when the application gets its `count`th request, before it answers. */
function onRequest(count: number, work: () => Promise<unknown>) {
  application.misbehave = async () => {
    if (application.requests.length === count) await work();
  };
}

test("a request warms the project's most requested queries, with no selection and no ClickHouse", async () => {
  await storeQueries(world, ["a", "b"], 5);
  const asked = await ask("a", { limit: 3 });
  expect(asked.status).toBe(202);
  expect(await outcomeOf(asked)).toMatchObject({ project_id: "a", pending: null, warmed: 0 });
  await send();
  expect(received().sort()).toEqual(["a 0", "a 1", "a 2"]);
  expect(await outcomeOf(asked)).toMatchObject({ pending: 0, warmed: 3, failed: 0, dropped: 0 });
  expect(world.reads()).toEqual([]);
});

test("a project with no demand gets a 202 and no warm", async () => {
  const asked = await ask("nobody");
  await send();
  expect(await outcomeOf(asked)).toMatchObject({ pending: 0, warmed: 0 });
});

test("what is too rare or too fast is not warmed, and what missed the fleet's MAX_SHAPES is", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT: 3, WEB_ANALYTICS_WARMING_MAX_SHAPES: 1 });
  await storeQueries(world, "a", 3);
  await storeQueries(world, "fast", 3, { ms: 50 });
  for (const project of ["a", "fast"]) await ask(project);
  await send();
  expect(received().sort()).toEqual(["a 0", "a 1"]);
});

test("without force, a repeat skips what is fresh and does not go further down the list", async () => {
  await storeQueries(world, "a", 5);
  await storeQueries(world, "just computed", 2, { ago: 60 });
  for (const project of ["a", "a", "just computed"]) {
    await ask(project, { limit: 2 });
    await send();
    world.advance(MINUTE);
  }
  expect(received().sort()).toEqual(["a 0", "a 1"]);
});

test("force recomputes what is fresh, and the project's other queries are forced when they are next asked for, once", async () => {
  await storeQueries(world, "a", 3, { ago: 60 });
  application.msOf = () => SECOND;
  for (const options of [{ force: true, limit: 1 }, { limit: 3 }, { limit: 3 }]) {
    await ask("a", options);
    world.advance(SECOND);
    await send();
  }
  expect(received().sort()).toEqual(["a 0!", "a 1!", "a 2!"]);
});

test("after a forced request, the hourly pass sends that project's fresh results again, by force", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_FRESH_SECONDS: 86_400 });
  await addShapes(["changed", "other"], 1, { ms: 1000 });
  await ask("changed", { force: true });
  await pass();
  await pass();
  expect(received()).toEqual(["changed 0!"]);
});

test("requests that find one waiting join it, with the larger limit and the force of either", async () => {
  await storeQueries(world, "a", 5);
  const answers = await Promise.all(
    [{ limit: 1 }, { limit: 2, force: true }, { limit: 3 }].map((body) => ask("a", body)),
  );
  expect(new Set(answers.map(({ body }) => body.id)).size).toBe(1);
  await send();
  expect(received().sort()).toEqual(["a 0!", "a 1!", "a 2!"]);
});

test("a forced request that comes while a warm is in flight gets that warm once more, after it has ended", async () => {
  await storeQueries(world, "a", 1);
  application.msOf = () => 10 * SECOND;
  const first = await ask("a");
  let second: typeof first;
  onRequest(1, async () => {
    second = await ask("a", { force: true });
  });
  await send();
  expect(second.body.id).toBe(first.body.id);
  expect(received()).toEqual(["a 0", "a 0!"]);
  expect(application.warms[1].at - application.warms[0].at).toBeGreaterThanOrEqual(10 * SECOND);
  expect(await outcomeOf(first)).toMatchObject({ warmed: 2, pending: 0 });
});

test("a plain request that raises the limit leaves a forced one's waiting warm in place", async () => {
  await storeQueries(world, "a", 1);
  application.msOf = () => 20 * SECOND;
  await ask("a", { limit: 1 });
  onRequest(1, async () => {
    await ask("a", { limit: 1, force: true });
    await world.clock.keepWaiting(5 * SECOND);
    await ask("a", { limit: 2 });
  });
  await send();
  expect(received()).toEqual(["a 0", "a 0!"]);
});

test("a request overtakes an hourly pass whose slow warms hold every slot, and that pass still sends them all", async () => {
  await addShapes(range(30), 2, { ms: 1000 });
  await storeQueries(world, "asker", 1);
  application.msOf = (project) => (project === "asker" ? 0 : 50 * SECOND);
  let askedAt = 0;
  onRequest(20, async () => {
    askedAt = Number(world.time);
    await ask("asker");
  });
  expect(await pass()).toMatchObject({ shapes: 60, warmed: 60, stopped: null });
  expect(application.warms.find(({ project }) => project === "asker").at - askedAt).toBeLessThanOrEqual(3 * SECOND);
});

test("a project has two warms in flight over both passes, and its requested warm gets the next free slot", async () => {
  await addShapes("a", 8, { ms: 1000, hourly: true });
  await storeQueries(world, "a", 1);
  application.msOf = () => 10 * SECOND;
  onRequest(2, () => ask("a"));
  await pass();
  const atOnce = [...Map.groupBy(application.warms, ({ at }) => at).values()].map((some) => some.length);
  expect(Math.max(...atOnce)).toBe(2);
  expect(application.requests.findIndex(({ text }) => !text.includes("hourly"))).toBe(2);
});

test("a flood of forced requests stays within its project's tenth, and another project is still served", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 100 });
  await storeQueries(world, ["flood", "other"], 3);
  application.msOf = () => SECOND;
  const answers = [];
  for (const _ of range(8)) {
    const before = application.warms.length;
    answers.push(await ask("flood", { force: true }));
    await send();
    expect(application.warms.length > before).toBe(answers.at(-1).status === 202);
  }
  expect(application.warms).toHaveLength(10);
  expect(answers.map(({ status }) => status)).toEqual([202, 202, 202, 202, 429, 429, 429, 429]);
  expect(await outcomeOf(answers[3])).toMatchObject({ warmed: 1, over_budget: 2 });
  await ask("other");
  await send();
  expect(application.warms).toHaveLength(13);
});

test("warms that take far longer than their estimates stop at the project's tenth", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 100 });
  await storeQueries(world, "a", 10);
  application.msOf = () => 10 * SECOND;
  const asked = await ask("a");
  await send();
  // The second two start before the first two are saved.
  expect(await outcomeOf(asked)).toMatchObject({ warmed: 4, over_budget: 6, pending: 0 });
});

test("a warm that times out takes only its estimate from the project's tenth", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 100 });
  await storeQueries(world, "a", 1);
  application.msOf = () => 2 * MINUTE;
  const first = await ask("a");
  await send();
  expect(await outcomeOf(first)).toMatchObject({ failed: 1 });
  expect((await ask("a")).status).toBe(202);
});

test("a forced request gets a warm, though the one in flight then uses up the project's tenth", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 30 });
  await storeQueries(world, "a", 1);
  application.msOf = () => 3 * SECOND;
  await ask("a");
  onRequest(1, () => ask("a", { force: true }));
  await send();
  expect(received()).toEqual(["a 0", "a 0!"]);
});

test("a request that was accepted just before the budget ran out says what did not fit", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 2 });
  await storeQueries(world, ["a", "late"], 1);
  application.msOf = () => 2 * SECOND;
  await ask("a");
  let late: Awaited<ReturnType<typeof ask>>;
  onRequest(1, async () => {
    late = await ask("late");
  });
  await send();
  expect(await outcomeOf(late)).toMatchObject({ over_budget: 1, pending: 0 });
});

test("a dry run is refused if the request would be", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 15 });
  await storeQueries(world, "a", 1);
  application.msOf = () => SECOND;
  await ask("a");
  await send();
  const { stderr } = await forerunner(["warm", "--project", "a", "--force", "--dry-run"], world.commandEnv());
  expect(stderr).toContain("their tenth");
});

test("a refusal says when to try again, and a forced one still records the change", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 0 });
  await storeQueries(world, "a", 1, { ago: 60 });
  world.advance(10 * MINUTE);
  const { FORERUNNER_URL, FORERUNNER_TOKEN } = world.host.env;
  const refused = await fetch(`${FORERUNNER_URL}/projects/a/warm`, {
    method: "POST",
    headers: { authorization: `Bearer ${FORERUNNER_TOKEN}` },
    body: '{"force": true}',
  });
  expect(refused.status).toBe(429);
  expect(refused.headers.get("retry-after")).toBe("3000");
  await world.set({ WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 100 });
  await ask("a");
  await send();
  expect(received()).toEqual(["a 0!"]);
});

test("all projects' requests share one budget, which the next hour renews", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 10 });
  await storeQueries(world, range(13), 1);
  application.msOf = () => SECOND;
  for (const project of range(12)) await ask(project);
  await send();
  expect(application.warms).toHaveLength(10);
  expect((await ask(12)).status).toBe(429);
  world.advance(HOUR);
  expect((await ask(12)).status).toBe(202);
});

test("MAX_REQUESTS covers the requested warms and the hourly pass together", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_MAX_REQUESTS: 5 });
  await addShapes(range(10), 1, { ms: 1000 });
  await storeQueries(world, "asker", 3);
  world.advance(HOUR);
  await ask("asker");
  await send();
  world.advance(5 * MINUTE);
  await world.fire("warmPlanner");
  await send();
  expect(await lastPass()).toMatchObject({ warmed: 2, over_budget: 8 });
  expect((await ask("asker", { force: true })).status).toBe(429);
});

test("the hourly pass's queued warms count against MAX_REQUESTS", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_MAX_REQUESTS: 5 });
  await addShapes(range(4), 1, { ms: 1000 });
  await storeQueries(world, "asker", 3);
  await planNext();
  const asked = await ask("asker");
  await send();
  expect(await outcomeOf(asked)).toMatchObject({ warmed: 1, over_budget: 2 });
  expect(await lastPass()).toMatchObject({ warmed: 4 });
});

test("a request in the last second of an hour is sent, though the next hour's pass starts first", async () => {
  await addShapes("hourly", 1, { ms: 1000 });
  await storeQueries(world, "a", 1);
  world.advance(HOUR - SECOND);
  const asked = await ask("a");
  await planNext();
  await send();
  expect(await outcomeOf(asked)).toMatchObject({ warmed: 1 });
});

test("a project that must wait, or whose warm timed out, holds up neither other requests nor its own next one", async () => {
  await storeQueries(world, ["throttled", "slow", "other"], 1);
  application.misbehave = (project) =>
    project === "throttled" ? new Response("", { status: 429, headers: { "retry-after": "1800" } }) : undefined;
  application.msOf = (project) => (project === "slow" ? 2 * MINUTE : 0);
  for (const project of ["throttled", "slow"]) await ask(project);
  await send();
  application.msOf = () => 0;
  for (const project of ["slow", "other"]) await ask(project);
  await send();
  expect(application.warms.map(({ project }) => project).sort()).toEqual(["other", "slow"]);
});

test("a project whose warm timed out is warmed at its next request, while the same sender is still at work", async () => {
  await storeQueries(world, "slow", 1);
  await storeQueries(world, "busy", 6);
  application.msOf = (project) => (project === "slow" ? 2 * MINUTE : 35 * SECOND);
  for (const project of ["slow", "busy"]) await ask(project);
  onRequest(7, async () => {
    application.msOf = () => 10 * SECOND;
    await ask("slow", { force: true });
  });
  await send();
  expect(application.warms.map(({ project }) => project)).toContain("slow");
});

test("projects that always fail do not pause the requested warms again once another has worked", async () => {
  await storeQueries(world, ["a", "b", "c"], 2);
  await storeQueries(world, ["healthy", "next"], 1);
  application.misbehave = (project) => (project.length === 1 ? new Response("", { status: 500 }) : undefined);
  for (const project of ["a", "b", "c"]) await ask(project);
  await world.runUntil(world.ago(-5 * MINUTE));
  await ask("healthy");
  await world.runUntil(world.ago(-8 * MINUTE));
  const next = await ask("next");
  await send();
  expect(await outcomeOf(next)).toMatchObject({ warmed: 1 });
});

test("a request that cannot be planned holds up no other", async () => {
  await storeQueries(world, ["unreadable", "a"], 1);
  for (const project of ["unreadable", "a"]) await ask(project);
  world.fault = ({ body }) => {
    const isItsDemand = body.includes("demand_days") && body.includes("unreadable");
    return isItsDemand && !application.requests.length ? outage() : undefined;
  };
  await send();
  expect(received()).toEqual(["a 0", "unreadable 0"]);
});

test("an outage pauses the requested warms, which are sent when it is over", async () => {
  await storeQueries(world, range(4), 1);
  const endsAt = world.ago(-MINUTE);
  application.misbehave = () => (Number(world.time) < endsAt ? new Response("", { status: 502 }) : undefined);
  const asked = await Array.fromAsync(range(4), (project) => ask(project));
  await world.runUntil(world.ago(-10 * MINUTE));
  expect(await Array.fromAsync(asked, async (one) => (await outcomeOf(one)).warmed)).toEqual([1, 1, 1, 1]);
});

test("requested warms are a pass of their own, and an id lasts for a day", async () => {
  await addShapes("hourly", 1, { ms: 1000 });
  await storeQueries(world, "a", 2);
  application.misbehave = (_, text) => (text.includes('"n":1') ? new Response("", { status: 500 }) : undefined);
  const asked = await ask("a");
  await send();
  for (const _ of range(3)) await pass();
  expect(await lastPass()).toMatchObject({ requested: false, shapes: 1 });
  expect(await readPasses(world.db, world.time, { requested: true, limit: 5 })).toMatchObject([
    { warmed: 1, failed: 1 },
  ]);
  expect(await outcomeOf(asked)).toMatchObject({ warmed: 1, failed: 1, pending: 0 });
  world.advance(22 * HOUR);
  await pass();
  expect((await world.api("GET", `/warms/${asked.body.id}`)).status).toBe(404);
});

test("deleting a project erases its requests and its changes, and its queued warms are not sent", async () => {
  await storeQueries(world, "a", 2);
  await ask("a", { force: true });
  await world.api("DELETE", "/projects/a");
  await send();
  expect(received()).toEqual([]);
  expect(await world.rows(sql`select project_id from warm_requests union select project_id from data_changes`)).toEqual(
    [],
  );
  expect((await ask("a")).status).toBe(404);
});

test.each([
  [403, { WEB_ANALYTICS_WARMING_ENABLED: false }, undefined, /off/],
  [403, { WEB_ANALYTICS_WARMING_BLOCKLIST: ["a"] }, undefined, /BLOCKLIST/],
  [400, {}, { limit: 501 }, /limit/],
  [400, {}, { limit: 0 }, /limit/],
  [400, {}, { force: "true" }, /force/],
  [400, {}, { forced: true }, /forced/],
  [400, {}, "force=true", /JSON/],
])("a %i names its cause, and stores nothing: %j %j", async (status, settings, body, cause) => {
  await world.set(settings);
  expect(await ask("a", body)).toEqual({ status, body: { error: expect.stringMatching(cause) } });
  expect(await world.rows(sql`select from warm_requests`)).toEqual([]);
});

test.each([
  [["--project", "a", "--limit", "2"]],
  [["--project", "a", "--force"]],
  [[]],
  [["--due"]],
  [["--force"]],
  [["--force", "--due"]],
])("`warm %j --dry-run` lists what the same command then sends", async (args) => {
  await world.set({ WEB_ANALYTICS_WARMING_FRESH_SECONDS: 86_400 });
  await addShapes("fleet", 2, { ms: 1000 });
  await storeQueries(world, "a", 3, { ago: 100_000 });
  const listed = (await forerunner(["warm", ...args, "--dry-run", "--json"], world.commandEnv())).json().warms;
  expect(await world.rows(sql`select from data_changes`)).toEqual([]);
  expect((await forerunner(["warm", ...args], world.commandEnv())).status).toBe(0);
  world.advance(MINUTE);
  await send();
  const names = listed.map(({ project_id, query, force }) => `${project_id} ${query.n}${force ? "!" : ""}`);
  expect(received().sort()).toEqual(names.sort());
  expect(names.filter((name) => name.endsWith("!")).length).toBe(args.includes("--force") ? names.length : 0);
  // Everything is fresh, so only `--due` alone has nothing to send.
  expect(names.length === 0).toBe(args.join() === "--due");
});

test.each([
  [{ stopped: "WARM_URL is not set", dropped: 2 }, "stopped: WARM_URL is not set. That left 2 warms unsent"],
  [{ pending: null }, "nothing is sending them"],
  [{ warmed: 1, dropped: 1 }, "Time ran out, with 1 warm unsent"],
  [{ failed: 1 }, "No warm succeeded"],
  [{ project_gone: 1 }, "No warm succeeded"],
  [{ failed: 1, already_fresh: 1 }, undefined],
  [{}, undefined],
])("`warm --project --wait` judges a request that ends with %j", (totals, trouble) => {
  const none = { stopped: null, pending: 0, dropped: 0, warmed: 0, already_fresh: 0, failed: 0, project_gone: 0 };
  expect(troubleOf({ ...none, ...totals })).toEqual(trouble && expect.stringContaining(trouble));
});

test("with no WARM_URL, a request says why nothing was sent", async () => {
  world.configure({});
  const asked = await ask("a");
  await send();
  expect(await outcomeOf(asked)).toMatchObject({ pending: 0, stopped: "WARM_URL is not set" });
});
