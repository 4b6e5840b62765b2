// One seed of warm passes, under the default forecast and the deployed timeouts.
//
// For two hours the schedule fires twice, messages are repeated, senders are killed, manual passes cut in, projects are
// deleted and blocklisted, and Postgres, SQS and the application go down. Throughout, one tenant costs more than the
// budget, answers give odd expiries, and the busiest tenants fail, throttle, hang or say "ask again".
//
// Between these mishaps the application asks for warms, plain and forced, in bursts.
//
// promises.ts has what must hold of every HTTP request and every pass, and requests.ts of what the application asked for.
// In the third hour only the tenants' own troubles remain, and the sender is killed once: every healthy tenant must then
// get all its due warms. The seed then goes on with a larger fleet, in one-fault.ts and recovery.ts.
import { setTimeout } from "node:timers/promises";
import sql from "sql-template-tag";
import { DAY, floorTo, HOUR, MINUTE, plus, SECOND } from "../../../packages/runtime/time.ts";
import { readSettings } from "../../../packages/settings/store.ts";
import { readPasses } from "../../../packages/warming/payoff/totals.ts";
import { manualPass } from "../../../packages/warming/send/passes.ts";
import { connectWarmPlanner, planPass } from "../../../packages/warming/send/warm-planner.ts";
import type { startApplication } from "../../support/application.ts";
import { range, seeded } from "../../support/random.ts";
import { outage, type World } from "../../support/world.ts";
import { seedFailure } from "../network.ts";
import { COSTLY, HEALTHY, loadFleet, QUERIES, TROUBLED } from "./fleet.ts";
import { startLambda, type Wire } from "./lambda.ts";
import { simulateDeploy, simulateHangs } from "./one-fault.ts";
import { brokenBy, brokenIn, type Evidence, type Sent, wasReplacedLate } from "./promises.ts";
import { simulateRecovery } from "./recovery.ts";
import { type Asking, askForWarms, brokenFor } from "./requests.ts";

export type TestApplication = Awaited<ReturnType<typeof startApplication>>;

/** A pass that waits out one Retry-After of 400 s after another takes up to five messages for each. */
const MESSAGES_AN_HOUR = 50;
const TROUBLES = [401, 403, 404, 429, 500, 503, 202, "hangs", "pending", "one bad query", "none", "none"] as const;
const EXPIRIES: ((now: number) => unknown)[] = [
  () => undefined,
  (now) => now + HOUR,
  (now) => (now + 2 * HOUR) / SECOND,
  (now) => new Date(now + 20 * MINUTE),
  (now) => new Date(now + 3650 * DAY),
  (now) => now - DAY,
  () => 1e300,
  () => "soon",
];

/** A request does not say which pass it is of. So each query that a sender reads from Postgres gets that written into it. */
async function withOrigins(statement: string, answer: Response) {
  if (!answer.ok || !statement.includes("as variant_failed")) return answer;
  const [, startedAt, pass] = JSON.parse(statement).params;
  const result = await answer.json();
  const [query, position] = ["query", "position"].map((name) => result.fields.findIndex((one) => one.name === name));
  for (const row of result.rows) {
    const origin = { pass, hour: Number(floorTo(new Date(startedAt), HOUR)), position: Number(row[position]) };
    row[query] = JSON.stringify({ ...JSON.parse(row[query]), origin });
  }
  return Response.json(result);
}

export async function simulatePasses(world: World, application: TestApplication, seed: number) {
  await world.reset();
  application.reset();
  const random = seeded(`passes ${seed}`);
  const now = () => Number(world.time);
  const trace: string[] = [];
  const note = (text: string) => void trace.push(`${world.time.toISOString()} ${text}`);
  const problems: { problem: string; steps: number }[] = [];
  const expect = (problem: string | undefined | false) => {
    if (!problem) return;
    problems.push({ problem, steps: trace.length });
  };

  const concurrency = random.pick([1, 2, 10]);
  const evidence: Evidence = {
    sent: [],
    outages: [],
    barredAt: new Map(),
    limits: {
      inFlight: 2 * concurrency,
      budgetMs: random.pick([20, 60, 100]) * SECOND,
      requests: random.pick([Infinity, Infinity, 25]),
    },
  };
  const setLimits = ({ budgetMs, requests }: Evidence["limits"]) =>
    world.set({
      WEB_ANALYTICS_WARMING_BUDGET_SECONDS: budgetMs / SECOND,
      WEB_ANALYTICS_WARMING_MAX_REQUESTS: Number.isFinite(requests) ? requests : 0,
    });
  world.configure({ ...application.env, WARM_CONCURRENCY: String(concurrency) });
  await loadFleet(world, random.pick([null, 3600, 3600]), seed % 10 === 0);
  await world.set({ WEB_ANALYTICS_WARMING_ENABLED: true });
  await setLimits(evidence.limits);

  // The application.
  const troubles = new Map(TROUBLED.map((project) => [project, random.pick(TROUBLES)]));
  const expiries = new Map(QUERIES.map(({ project }) => [project, random.pick(EXPIRIES)]));
  const costlyMs = random.pick([9, 9, 14, 70]) * SECOND;
  const retryAfter = random.pick([undefined, "5", "400", "86400"]);
  const down = { postgres: 0, sqs: 0, application: 0 };
  const outageStatus = random.pick([502, 503, 429, 401, 404]);
  application.misbehave = async (project, text) => {
    const { n } = JSON.parse(text).query;
    const trouble = troubles.get(project);
    if (now() < down.application) return new Response("", { status: outageStatus });
    if (typeof trouble === "number")
      return new Response("{}", { status: trouble, headers: retryAfter ? { "retry-after": retryAfter } : {} });
    if (trouble === "hangs") {
      await world.clock.keepWaiting(MINUTE + 1);
      return new Response("", { status: 504 });
    }
    if (trouble === "one bad query" && n === 0) return new Response("", { status: 500 });
    const asked = evidence.sent.filter((one) => one.project === project && one.n === n).length;
    if (trouble === "pending" && asked % 3) return Response.json({ query_status: { complete: false } });

    const ms = project === COSTLY ? costlyMs : QUERIES.find((one) => one.project === project && one.n === n).ms;
    await world.clock.keepWaiting(Math.min(ms, MINUTE + 1));
    return Response.json({ is_cached: false, cache_target_age: expiries.get(project)(now()) });
  };

  // The network.
  const dropped = new Set<unknown>();
  let dropRate = 0;
  const wire: Wire = async (from, url, init, send) => {
    if (!url.startsWith(application.url)) {
      if (!url.endsWith("/sql")) return send(url, init);
      if (now() < down.postgres) return outage();
      const answer = await withOrigins(String(init.body), await send(url, init));
      if (!dropped.has(init.body) && random.chance(dropRate)) {
        dropped.add(init.body);
        // The next try comes after a wait in real time.
        void world.clock.standStill(() => setTimeout(60));
        throw new TypeError("the answer was lost");
      }
      return answer;
    }
    const [project, { query, refresh }] = [new URL(url).pathname.split("/")[2], JSON.parse(String(init.body))];
    const { n, origin } = query;
    const [isRequested, force] = [origin.pass.startsWith("requested"), refresh === "force_blocking"];
    const request: Sent = { from, ...origin, isRequested, force, project, n, at: now() };
    expect(brokenBy(request, evidence));
    evidence.sent.push(request);
    let status = "no answer";
    try {
      const answer = await send(url, init);
      status = String(answer.status);
      const body = await answer.text();
      request.computed = body.includes("is_cached");
      return new Response(body, answer);
    } finally {
      request.answeredAt = now();
      request.timedOut = status === "no answer" && init.signal.aborted;
      note(
        `${project} ${n}${isRequested ? ", requested" : ""}${force ? ", forced" : ""}: ${status} after ${now() - request.at} ms`,
      );
    }
  };
  const lambda = startLambda(world, wire, note);
  world.fault = ({ service, body }) => {
    if (service === "sqs") return now() < down.sqs ? outage() : lambda.accept(body);
  };

  const sender = () => lambda.running("warmer").find((one) => evidence.sent.some(({ from }) => from === one));
  async function bar(change: (project: string) => Promise<unknown>) {
    const project = random.pick([...TROUBLED, ...HEALTHY.slice(1)]);
    await change(project);
    if (!evidence.barredAt.has(project)) evidence.barredAt.set(project, now());
  }
  const MISHAPS = {
    "kill the sender": () => sender()?.kill(),
    "kill any warmer": () => random.pick(lambda.running("warmer"))?.kill(),
    "repeat messages": () => range(3).map(() => lambda.enqueue(random.pick(lambda.sent) ?? "{}")),
    "repeat the rule": () => lambda.fireRule(world.time),
    "start a manual pass": () =>
      planPass(
        connectWarmPlanner(world.host),
        manualPass(world.time, random.pick(["due", "whole"])),
        () => MINUTE,
      ).catch((error) => note(error.message)),
    "delete a project": () => bar((project) => world.api("DELETE", `/projects/${project}`)),
    "blocklist a project": () =>
      bar(async (project) => {
        const { BLOCKLIST: listed } = await readSettings(world.db);
        await world.set({ WEB_ANALYTICS_WARMING_BLOCKLIST: [...listed, project] });
      }),
    "take Postgres down"() {
      down.postgres = now() + random.pick([4, 30, 400]) * SECOND;
      evidence.outages.push({ from: now(), to: down.postgres });
    },
    "take SQS down": () => Object.assign(down, { sqs: now() + random.pick([10, 400]) * SECOND }),
    "take the application down": () => Object.assign(down, { application: now() + random.pick([5, 200]) * SECOND }),
  };

  const wait = (ms: number) => lambda.runUntil(now() + ms);
  const asking: Asking = { world, random: seeded(`requests ${seed}`), evidence, accepted: [], wait, note };
  async function maybeAsk(chance: number) {
    if (asking.random.chance(chance)) expect(await askForWarms(asking));
  }

  async function startHour() {
    await lambda.runUntil(Number(plus(floorTo(world.time, HOUR), HOUR + 5 * MINUTE)));
    note("the rule fires");
    await lambda.fireRule(world.time);
  }

  try {
    for (const _ of range(2)) {
      dropRate = random.pick([0, 0.02]);
      await startHour();
      await maybeAsk(0.7);
      for (const _ of range(random.int(6))) {
        await lambda.runUntil(now() + random.pick([0, random.int(5000), random.int(20_000), random.int(5 * MINUTE)]));
        await maybeAsk(0.5);
        const mishap = random.pick(Object.keys(MISHAPS));
        note(mishap);
        await world.clock.standStill(async () => MISHAPS[mishap]());
        await maybeAsk(0.2);
      }
    }
    // A manual pass may run into the next hour, so the limits change only once that is over too.
    await lambda.runUntil(now() + HOUR + 2 * MINUTE);

    // No healthy project's warms take more than a tenth of this budget, and all that is due takes more than the whole.
    dropRate = 0;
    evidence.limits = {
      ...evidence.limits,
      budgetMs: costlyMs > MINUTE ? 400 * SECOND : 100 * SECOND,
      requests: Infinity,
    };
    await setLimits(evidence.limits);
    await startHour();
    const [last] = await readPasses(world.db, world.time, { limit: 1 });
    const healthy = () =>
      world.rows(sql`select * from warms where pass_id = ${last.id} and project_id = any(${HEALTHY})`);
    await lambda.runUntil(now() + random.int(4000));
    await maybeAsk(0.5);
    const killed = sender();
    note("kill the sender");
    killed?.kill();
    await lambda.runUntil(now() + 55 * MINUTE);
    const warms = await healthy();
    // A project whose last pass fell wholly in an outage goes after the others. recovery.ts holds that it gets its turn.
    const isComingBack = ({ project_id, project_failed }) =>
      project_failed && evidence.sent.some(({ project, computed }) => project === project_id && !computed);
    for (const { project_id, outcome } of warms.filter((warm) => !isComingBack(warm)))
      expect(outcome !== "warmed" && `${project_id} is healthy, but a warm of it was ${outcome ?? "not sent"}`);
    const isPaused = [...troubles.values()].some((trouble) => trouble === 429 || trouble === 503);
    expect(
      killed && !isPaused && wasReplacedLate(killed, evidence) && "a killed sender was replaced after over 5 minutes",
    );

    // An hour's requested warms have the next hour too.
    await wait(HOUR);
    for (const which of [{ limit: 100 }, { limit: 100, requested: true as const }])
      for (const pass of await readPasses(world.db, world.time, which)) expect(brokenIn(pass, evidence));
    for (const request of asking.accepted) expect(await brokenFor(world, request, evidence));
    expect(lambda.errors[0]?.message);
    // Passes are open in four hours, the last for requested warms alone. A request may bring a wake-up, a standby and a hand-over.
    const mostMessages = 4 * MESSAGES_AN_HOUR + 3 * asking.accepted.length;
    expect(lambda.invocations.length > mostMessages && "the messages multiplied");
    if (problems.length) throw new Error(problems[0].problem);
  } catch (error) {
    throw seedFailure(seed, "--passes", error, trace.slice(0, problems[0]?.steps), world);
  } finally {
    lambda.close();
  }
  const passes = await readPasses(world.db, world.time, { limit: 100 });

  const parts = { deploy: simulateDeploy, hangs: simulateHangs, recovery: simulateRecovery };
  for (const [name, simulatePart] of Object.entries(parts)) {
    trace.length = 0;
    const problem = await simulatePart(world, application, seeded(`${name} ${seed}`), note);
    if (problem) throw seedFailure(seed, "--passes", new Error(problem), trace, world);
  }
  return { passes, sent: evidence.sent };
}
