import sql from "sql-template-tag";
import { Webhook } from "standardwebhooks";
import { afterAll, beforeEach, expect, test } from "vitest";
import { batchOf, SCAN_SECRET, startAgent, suggestion } from "../../../test/support/agent.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { outage } from "../../../test/support/world.ts";
import { listen } from "../../hosts/local/front.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../../runtime/time.ts";
import { visibilitySeconds } from "../../runtime/topology.ts";

const world = await useWorld({ readsClickHouse: false });
const agent = await startAgent();
afterAll(agent.close);
const useAgent = (env = {}) => world.configure({ SCAN_URL: agent.url, SCAN_SECRET, ...env });
const later = () => new Response(null, { status: 202 });

async function scan(answer: typeof agent.answer) {
  agent.answer = answer;
  const { body } = await world.api("POST", "/projects/a/suggestions/refresh");
  await world.drain();
  return body.scan_id;
}
async function shown() {
  const { status, items } = (await world.api("GET", "/projects/a/suggestions")).body;
  return [status, ...items.map((item) => item.id)];
}
const outcomes = async () =>
  (await world.rows(sql`select status from runs order by seq offset 1`)).map((run) => run.status);

beforeEach(async () => {
  useAgent();
  await world.addProjects("a");
  await world.enable({ max_children_per_tick: 0 });
  await scan(() => Response.json(batchOf("earlier")));
  agent.requests.length = 0;
});

test("the call is signed, and a repeated message makes it once", async () => {
  agent.answer = () => Response.json(batchOf("new"));
  const { scan_id } = (await world.api("POST", "/projects/a/suggestions/refresh")).body;
  await world.stack.queues.call("SendMessage", "scan", { MessageBody: JSON.stringify({ request_id: scan_id }) });
  await world.drain(["scan"], 2);
  expect(agent.requests).toHaveLength(1);
  const [{ text, headers }] = agent.requests;
  expect(new Webhook(SCAN_SECRET).verify(text, headers)).toMatchObject({ scan_id, project_id: "a" });
  expect(await shown()).toEqual(["fresh", "new"]);
  expect(world.published.at(-1)?.detail).toMatchObject({
    run_id: scan_id,
    status: "completed",
    suggestion_count: 1,
    triggered_by: "manual",
  });
});

test("an empty batch is a success, and its notes are stored", async () => {
  await scan(() => Response.json({ items: [], notes: "Nothing\0 stands out." }));
  expect((await world.api("GET", "/projects/a/suggestions")).body).toMatchObject({
    status: "empty",
    notes: "Nothing stands out.",
    items: [],
  });
});

test.each([
  ["answers HTML", () => new Response("<html>")],
  ["answers the wrong JSON", () => Response.json({ items: "none" })],
  ["has only invalid items", () => Response.json({ items: [{ title: "x" }] })],
  ["answers too much", () => Response.json({ ...batchOf("big"), notes: "x".repeat(1_100_000) })],
  ["redirects", () => Response.redirect(agent.url, 307)],
  ["refuses", () => new Response(null, { status: 401 })],
  ["is too slow", () => new Promise<Response>(() => {})],
])("an agent that %s is called once, fails the scan and costs no item", async (name, answer) => {
  if (name === "is too slow") useAgent({ SCAN_ANSWER_SECONDS: "1" });
  await scan(answer);
  expect([await shown(), await outcomes(), agent.requests.length]).toEqual([["failed", "earlier"], ["failed"], 1]);
});

async function failByOutage() {
  const id = await scan(() => Response.json({ cost_usd: 0.1 }, { status: 503 }));
  expect(await world.held("scan-dlq")).toBe(1);
  agent.requests.length = 0;
  return id;
}
async function replay(answer: typeof agent.answer) {
  agent.answer = answer;
  await world.redrive("scan");
  await world.drain();
}

test("a replay tries a scan again that the agent's outage has failed, as a second run with its own cost", async () => {
  const id = await failByOutage();
  world.advance(DAY);
  await replay(() => Response.json({ ...batchOf("replayed"), cost_usd: 0.3 }));
  expect(agent.requests.map(({ body }) => body.scan_id)).toEqual([id]);
  expect(await shown()).toEqual(["fresh", "replayed"]);
  const [, failed, completed] = world.published.map(({ detail }) => detail);
  expect(failed).toMatchObject({ run_id: id, status: "failed", cost_usd: 0.5 });
  expect(completed).toMatchObject({ run_id: expect.not.stringMatching(id), status: "completed", cost_usd: 0.3 });
});

test("a failure that the fourth format stored, with no scan_id, can still be followed by its batch", async () => {
  const id = await scan(later);
  world.advance(HOUR);
  await world.tick();
  await world.db.run(sql`update runs set scan_id = null`);
  await world.api("POST", `/scans/${id}/result`, batchOf("late"));
  expect(await outcomes()).toEqual(["failed", "completed"]);
});

test("a replay while the agent is still down counts as no further failure of the project", async () => {
  const gone = await listen(later);
  await gone.close();
  useAgent({ SCAN_URL: gone.url });
  await scan(later);
  await replay(later);
  expect(await outcomes()).toEqual(["failed", "failed"]);
  expect(await world.held("scan-dlq")).toBe(1);
  expect((await world.standing("a")).scan_failures).toBe(1);
});

test("a tick between a replay's tries does not take the scan for lost", async () => {
  await failByOutage();
  world.advance(DAY);
  await world.redrive("scan");
  await world.deliver("scan");
  await world.fire("planner");
  expect(await outcomes()).toEqual(["failed"]);
});

test("a replay does nothing for a project that has been scanned since", async () => {
  await failByOutage();
  await scan(() => Response.json(batchOf("newer")));
  await replay(() => Response.json(batchOf("replayed")));
  expect(await shown()).toEqual(["fresh", "newer"]);
});

test("a repeated message does not pay again for a scan that the agent has failed", async () => {
  const request_id = await scan(() => Response.json({ error: "the model refused" }));
  await world.stack.queues.call("SendMessage", "scan", { MessageBody: JSON.stringify({ request_id }) });
  await world.drain();
  expect(agent.requests).toHaveLength(1);
});

test("an agent that answers 503 is tried five times under one id, each with its full time, and the run names the 503", async () => {
  agent.answer = () => new Response(null, { status: 503 });
  await world.api("POST", "/projects/a/suggestions/refresh");
  const timeLeft = [];
  while (await world.deliver("scan")) {
    timeLeft.push(Date.parse(agent.requests.at(-1).body.deadline) - Number(world.time));
    world.advance(visibilitySeconds("scan") * SECOND);
    await world.fire("planner");
  }
  expect(timeLeft).toEqual(Array(5).fill(10 * MINUTE));
  expect([
    new Set(agent.requests.map(({ headers }) => headers["webhook-id"])).size,
    await world.held("scan-dlq"),
  ]).toEqual([1, 1]);
  expect((await world.standing("a")).runs[0]).toMatchObject({
    status: "failed",
    error: expect.stringContaining("503"),
  });
});

const spent = async () => (await world.rows(sql`select sum(cost_usd)::float8 as usd from scan_costs`))[0].usd;

/** Postgres is away from now on, for this long. */
function stopPostgres(ms: number) {
  const back = world.ago(-ms);
  world.fault = ({ service }) => (service === "postgres" && world.ago(0) < back ? outage() : undefined);
}

/** An agent that answers a repeated `scan_id` as before. Postgres stops as it answers for the first time. */
function paidAnswer(awayMs: number) {
  return () => {
    if (agent.requests.length === 1) stopPostgres(awayMs);
    return Response.json({ ...batchOf("paid"), cost_usd: 0.5 });
  };
}

test.each([
  ["3 seconds", 3 * SECOND, 1],
  ["longer than an invocation", 56 * SECOND, 2],
])("if Postgres is away for %s as the agent answers, the batch and its cost are stored once", async (_, ms, calls) => {
  agent.answer = paidAnswer(ms);
  await world.api("POST", "/projects/a/suggestions/refresh");
  while (await world.deliver("scan")) world.advance(visibilitySeconds("scan") * SECOND);
  expect([await shown(), await spent()]).toEqual([["fresh", "paid"], 0.5]);
  const ids = agent.requests.map(({ body }) => body.scan_id);
  expect(ids).toEqual(Array(calls).fill(ids[0]));
});

test("if Postgres is away until the scan is a dead letter, the next tick takes it up, also past the day's budget", async () => {
  await world.set({ daily_budget_usd: 1 });
  await scan(paidAnswer(HOUR));
  expect(await world.held("scan-dlq")).toBe(1);
  world.advance(HOUR);
  await world.db.run(sql`insert into scan_costs values (gen_random_uuid(), ${world.time}, 1)`);
  await world.tick(["scan"]);
  expect([await shown(), await outcomes(), await spent()]).toEqual([["fresh", "paid"], ["completed"], 1.5]);
});

test("an answer that can never be stored ends as a dead letter and a failure, and the agent is then left alone", async () => {
  world.cut("postgres", "state = 'completed'");
  await scan(() => Response.json(batchOf("lost")));
  for (const _ of [1, 2, 3]) await world.tick(["scan"]);
  expect([await outcomes(), agent.requests.length, await world.held("scan-dlq")]).toEqual([["failed"], 10, 2]);
  expect((await world.standing("a")).runs[0].error).toContain("could not store");
});

test("a late answer that is posted while Postgres restarts is stored, even if the deadline passes meanwhile", async () => {
  const id = await scan(later);
  world.advance(10 * MINUTE - SECOND);
  world.skipsWaits = true;
  stopPostgres(3 * SECOND);
  const answer = await world.api("POST", `/scans/${id}/result`, { ...batchOf("late"), cost_usd: 0.5 });
  expect([answer.status, await shown(), await spent()]).toEqual([200, ["fresh", "late"], 0.5]);
});

test("a project that is marked stale during a scan is stale after it, and one marked before is not", async () => {
  const markStale = () => world.api("POST", "/projects/a/suggestions/stale");
  await scan(async () => (await markStale()) && Response.json(batchOf("during")));
  expect(await shown()).toEqual(["stale", "during"]);
  agent.answer = () => Response.json(batchOf("after"));
  await world.api("POST", "/projects/a/suggestions/refresh");
  await markStale();
  await world.drain();
  expect(await shown()).toEqual(["fresh", "after"]);
});

test("a stored item is served even if a new one with its schedule would be dropped", async () => {
  await world.db.run(
    sql`update suggestions set item = item || '{"proposed_config": {"run_cron_schedule": "* * * * *"}}'`,
  );
  expect(await shown()).toEqual(["fresh", "earlier"]);
});

test("a late answer is taken once", async () => {
  const id = await scan(later);
  const post = (skill: string) =>
    world.api("POST", `/scans/${id}/result`, batchOf(skill), agent.requests[0]?.body.result_token);
  world.advance(9 * MINUTE);
  expect([(await post("first")).status, (await post("second")).status]).toEqual([200, 409]);
  expect([await shown(), await outcomes()]).toEqual([["fresh", "first"], ["completed"]]);
});

test.each([
  ["before a tick has failed the scan", false, ["completed"]],
  ["after a tick has failed the scan", true, ["failed", "completed"]],
])("a batch that comes past its deadline, %s, is stored once", async (_, hasTick, runs) => {
  const id = await scan(later);
  world.advance(HOUR);
  if (hasTick) await world.tick();
  const post = (skill: string) => world.api("POST", `/scans/${id}/result`, batchOf(skill));
  expect([(await post("late")).status, (await post("again")).status]).toEqual([200, 409]);
  expect(await shown()).toEqual(["fresh", "late"]);
  expect(await outcomes()).toEqual(runs);
  expect(new Set(world.published.slice(1).map(({ detail }) => detail.run_id)).size).toBe(runs.length);
});

test("a batch for a failed scan is stored while the next scan is only queued, and is stale if marked so meanwhile", async () => {
  const id = await scan(later);
  world.advance(HOUR);
  await world.api("POST", "/projects/a/suggestions/refresh");
  await world.api("POST", "/projects/a/suggestions/stale");
  await world.api("POST", `/scans/${id}/result`, batchOf("late"));
  expect(await shown()).toEqual(["stale", "late"]);
});

test("an item that is dropped is listed with its reason in the reply, with the run and in the log", async () => {
  const items = [suggestion("long", { title: "t".repeat(81) }), suggestion("odd", { confidence: "certain" })];
  const { body } = await world.api("POST", `/scans/${await scan(later)}/result`, { items });
  const dropped = [{ index: 1, skill_name: "odd", reason: expect.stringContaining("confidence") }];
  expect(body).toEqual({ suggestion_count: 1, dropped });
  expect((await world.standing("a")).runs[0].dropped).toEqual(dropped);
  expect(world.logs.join()).toContain("items.1 (odd): confidence");
});

test("nothing of a batch is served while its owner's approval is withdrawn", async () => {
  await world.addProjects({ id: "a", ai_approved: false });
  expect((await world.api("GET", "/projects/a/suggestions")).body).toMatchObject({ items: [], notes: null });
  await world.addProjects("a");
  expect(await shown()).toEqual(["fresh", "earlier"]);
});

test("an answer after the claim has expired cannot overwrite a newer one", async () => {
  const old = await scan(later);
  world.advance(10 * MINUTE);
  await scan(() => Response.json(batchOf("newer")));
  expect((await world.api("POST", `/scans/${old}/result`, batchOf("late"))).status).toBe(409);
  expect([await shown(), await outcomes()]).toEqual([
    ["fresh", "newer"],
    ["failed", "completed"],
  ]);
});

test("a late answer with no valid item fails the scan and names the field", async () => {
  const id = await scan(later);
  const answer = await world.api("POST", `/scans/${id}/result`, {
    items: [suggestion("x", { title: " " }), suggestion("y", { kind: "other" })],
  });
  expect(answer).toMatchObject({ status: 422, body: { error: expect.stringMatching(/\(x\): title.*\(y\): kind/) } });
  expect(await shown()).toEqual(["failed", "earlier"]);
});

test("a scan's credential works for no other scan or route", async () => {
  const id = await scan(later);
  const token = agent.requests[0]?.body.result_token;
  await world.addProjects("b");
  const other = (await world.api("POST", "/projects/b/suggestions/refresh")).body.scan_id;
  await world.drain();
  for (const [method, path] of [
    ["POST", `/scans/${other}/result`],
    ["GET", `/scans/${id}/result`],
    ["GET", "/projects/a/suggestions"],
    ["GET", "/openapi.json"],
  ]) {
    expect((await world.api(method, path, method === "POST" ? batchOf() : undefined, token)).status).toBe(401);
  }
});

test("the claim of a holder that died expires, and the project is planned again", async () => {
  await scan(later);
  await world.set({ max_children_per_tick: 1, team_allowlist: ["a"] });
  world.advance(HOUR);
  expect(await world.tick()).toEqual([]);
  expect(await shown()).toEqual(["failed", "earlier"]);
  world.advance(DAY);
  expect(await world.tick()).toEqual(["a scan"]);
});

test("a scan whose message was lost fails after three hours", async () => {
  await world.api("POST", "/projects/a/suggestions/refresh");
  await world.stack.queues.call("PurgeQueue", "scan");
  world.advance(3 * HOUR);
  await world.tick();
  expect(await outcomes()).toEqual(["failed"]);
});

test("three failures open the breaker, and a success closes it", async () => {
  const waits = [];
  for (const answer of ["", "", "", JSON.stringify(batchOf("x"))]) {
    world.advance(DAY);
    await scan(() => new Response(answer));
    waits.push((Number((await world.standing("a")).next_due_at) - Number(world.time)) / DAY);
  }
  expect(waits).toEqual([1, 1, 14, 7]);
});

test("a queued scan is called off when approval is withdrawn, and gives its stamp back", async () => {
  const { last_requested_at } = await world.standing("a");
  world.advance(HOUR);
  await world.api("POST", "/projects/a/suggestions/refresh");
  await world.addProjects({ id: "a", ai_approved: false });
  await world.drain();
  expect(agent.requests).toEqual([]);
  expect(await world.standing("a")).toMatchObject({ last_requested_at, waiting: null });
});

test("a dismissal survives a batch that lands at the same time, and later batches that omit it", {
  tags: "race",
}, async () => {
  const id = await scan(later);
  await Promise.all([
    world.api("POST", `/scans/${id}/result`, batchOf("other")),
    world.api("POST", "/projects/a/suggestions/earlier/dismiss"),
  ]);
  await scan(() => Response.json(batchOf("earlier", "other")));
  expect(await shown()).toEqual(["fresh", "other"]);
  expect(agent.requests.at(-1)?.body.hidden_skills).toEqual(["earlier"]);
});

test("the daily view counts the runs", async () => {
  await scan(() => Response.json(batchOf()));
  await scan(() => new Response(""));
  expect(
    await world.rows(
      sql`select day::text, runs, completed, empty, failed, suggestions from signals_scout_suggestion_runs`,
    ),
  ).toEqual([{ day: "2026-03-16", runs: 3, completed: 2, empty: 1, failed: 1, suggestions: 1 }]);
});

/** Keys out of order, a NUL, half a surrogate pair and an integer past 2^53: jsonb or a plain parse would change each. */
const DATA = String.raw`{"zeta":{"__proto__":1},"a":["\u0000","\ud83d",null],"id":12345678901234567890}`;
const WITH_DATA = `{"items":[{"skill_name":"own","title":"t","why_here":"w","data":${DATA}}]}`;

test.each(["at once", "late"])(
  "an item's data that comes %s is returned unchanged, and its kind may be left out",
  async (how) => {
    const id = await scan(how === "late" ? later : () => new Response(WITH_DATA));
    if (how === "late") await world.api("POST", `/scans/${id}/result`, WITH_DATA);
    const { FORERUNNER_URL, FORERUNNER_TOKEN } = world.host.env;
    const headers = { authorization: `Bearer ${FORERUNNER_TOKEN}` };
    const text = await (await fetch(`${FORERUNNER_URL}/projects/a/suggestions`, { headers })).text();
    expect(text).toContain(`"data":${DATA}`);
    expect(JSON.parse(text).items[0].kind).toBe("canonical");

    await scan(() => Response.json(batchOf()));
    expect(agent.requests.at(-1).text).toContain(`"data":${DATA}`);
  },
);

test("an item whose data is no object, or is over 20,000 bytes, is dropped with the reason", async () => {
  const sized = (bytes: number) => ({ x: "é".repeat((bytes - 8) / 2) });
  const items = [[], sized(20_002), sized(20_000)].map((data, index) => suggestion(`s${index}`, { data }));
  const { body } = await world.api("POST", `/scans/${await scan(later)}/result`, { items });
  expect(body.dropped.map(({ reason }) => reason)).toEqual([
    "data: must be a JSON object",
    "data: must be at most 20000 bytes as JSON",
  ]);
  expect(await shown()).toEqual(["fresh", "s2"]);
});

test("the metric counts a scan's cost once, however often it is posted and however many ticks follow", async () => {
  const id = await scan(later);
  for (const _ of [1, 2]) {
    await world.api("POST", `/scans/${id}/result`, { ...batchOf("new"), cost_usd: 0.25 });
    await world.tick();
  }
  expect(world.metrics.ScanCostDollars).toBe(0.25);
});
