// One seed of warm passes. Beside the network's faults, messages are late and lost, projects are deleted and
// blocklisted in mid-pass, and those with the most demand answer 401, 403, 404, 429, 500, 503 or 202, or slowly.
//
// Each pass's counts must add up, the budget and the limit in flight hold, and no deleted or blocklisted project is
// warmed. Once the network's faults stop, every healthy project is warmed whole in one pass, beside those others.
// A pass has two requests in flight, so a seed repeats nearly always, but not always.

import sql from "sql-template-tag";
import { createWarmPlanner } from "../../functions/warm-planner.ts";
import { createWarmer } from "../../functions/warmer.ts";
import { floorTo, HOUR, MINUTE, plus, SECOND } from "../../packages/runtime/time.ts";
import { readSettings } from "../../packages/settings/store.ts";
import type { startApplication } from "../support/application.ts";
import { HOURLY } from "../support/application.ts";
import { select } from "../support/demand.ts";
import { range, seeded } from "../support/random.ts";
import type { World } from "../support/world.ts";
import { outage } from "../support/world.ts";
import { createNetwork, seedFailure } from "./network.ts";

export type TestApplication = Awaited<ReturnType<typeof startApplication>>;

const HEALTHY = ["h0", "h1", "h2"];
const TROUBLE = [401, 403, 404, 429, 500, 503, 202, "slow", "one bad query"] as const;
const SLOW_MS = 12 * SECOND;
/** How long a warmer that is at work may take to notice a deletion or the blocklist. */
const NOTICE_MS = 5 * SECOND;

export async function simulatePasses(world: World, application: TestApplication, seed: number) {
  await world.reset();
  application.reset();
  const random = seeded(`passes ${seed}`);
  const troubles = new Map(range(2 + random.int(3)).map((n) => [`t${n}`, random.pick(TROUBLE)]));
  const sizes = new Map([...troubles.keys(), ...HEALTHY].map((id) => [id, 1 + random.int(troubles.has(id) ? 9 : 4)]));
  const problems: string[] = [];
  const expect = (holds: boolean, problem: string) => void (holds || problems.push(problem));
  const network = createNetwork(world, random, "no poison", () => step());

  // The troubled projects have the most demand, so they go first. Every query is expected to take a second.
  await world.addLog(
    ...[...sizes].flatMap(([id, size]) =>
      range(size).map((n) =>
        world.runs(id, { kind: "WebQ", n }, (troubles.has(id) ? 6 : 2) + random.int(3), {
          at: world.ago(2 * HOUR),
          ms: SECOND,
        }),
      ),
    ),
  );
  await world.set({
    ...HOURLY,
    WEB_ANALYTICS_WARMING_BUDGET_SECONDS: random.pick([15, 40, 3600]),
    WEB_ANALYTICS_WARMING_SELECTION_TTL_SECONDS: 604_800,
    WEB_ANALYTICS_WARMING_HOLDOUT_SHARE: random.pick([0, 0.2]),
  });
  world.configure(application.env);
  await select(world);
  // Passes go on without the log, and its reads are most of a seed's time.
  if (seed % 5) {
    const otherFaults = world.fault;
    world.fault = (call) => (call.service === "clickhouse" ? outage() : otherFaults(call));
  }

  /** The warmers at work, innermost last. */
  const warmers: { pass: string; startedAt: number; requests: number }[] = [];
  const spending = new Map<string, { ms: number; slack: number; computed: number }>();
  const spendingOf = (pass: string) =>
    spending.get(pass) ?? spending.set(pass, { ms: 0, slack: 0, computed: 0 }).get(pass);
  const barredAt = new Map<string, number>();
  /** The application keeps the requests in flight of each nested warmer apart. */
  const levels = new Set<typeof application.working>();
  const [invoke, warmer] = [world.invoke, createWarmer(world.host)];
  world.invoke = async (name, event) => {
    if (name !== "warmer") return invoke(name, event);
    const self = { pass: JSON.parse(event.Records[0].body).pass_id, startedAt: Number(world.time), requests: 0 };
    const others = warmers.filter(({ pass }) => pass === self.pass).length;
    warmers.push(self);
    const answer = await warmer(event, {
      getRemainingTimeInMillis: () => self.startedAt + 120 * SECOND - Number(world.time),
    }).finally(() => warmers.pop());
    // Two requests in flight for each warmer at once, and for each whose measured time was lost with it.
    const lost = answer.batchItemFailures.length > 0 || world.ago(self.startedAt) > 120 * SECOND;
    if (self.requests && (others || lost)) spendingOf(self.pass).slack += 2 * SLOW_MS;
    return answer;
  };

  Object.assign(application, {
    logsAtOnce: false,
    msOf: (project: string) => (troubles.get(project) === "slow" ? SLOW_MS : SECOND),
    meanwhile: () => network.maybeOverlap(0.15),
  });
  application.misbehave = (project, text) => {
    const self = warmers.at(-1);
    const since = barredAt.get(project) ?? Infinity;
    self.requests++;
    expect(
      self.startedAt <= since && world.ago(NOTICE_MS) <= since,
      `${project} was warmed after it was deleted or blocklisted`,
    );
    const working = [...levels]
      .flat()
      .filter((work) => work.project === project && work.endsAt > world.ago(MINUTE - SLOW_MS));
    expect(working.length < 2, `${project} had more than two requests in flight`);

    const trouble = troubles.get(project);
    const status = trouble === "one bad query" ? text.includes('"n":0') && 500 : typeof trouble === "number" && trouble;
    if (status)
      return new Response("{}", {
        status,
        headers: seed % 3 ? {} : { "retry-after": String([5, 400, 86_400][(seed % 9) / 3]) },
      });
    application.cache.clear();
    levels.add(application.working);
    spendingOf(self.pass).ms += application.msOf(project);
    spendingOf(self.pass).computed++;
  };

  const fired: string[] = [];
  async function plan(time: string) {
    // A second planner inside the first could wait on its lease in real time.
    if (network.selecting) return;
    network.selecting = true;
    fired.push(time);
    await network.invocation(`plan ${time}`, () =>
      createWarmPlanner(world.host)({ time }, { getRemainingTimeInMillis: () => 2 * MINUTE }),
    );
    network.selecting = false;
  }
  const bar = (change: (project: string) => Promise<unknown>) => () =>
    network.undisturbed(async () => {
      const project = random.pick([...sizes.keys()].filter((id) => id !== HEALTHY[0]));
      await change(project);
      if (!barredAt.has(project)) barredAt.set(project, Number(world.time));
      world.advance(1);
    });
  const OTHER_WORK = [
    () => plan(random.pick(fired)),
    async () => network.redrive(),
    async () => network.lose(),
    async () => network.repeat(),
    async () => network.repeat(),
    bar((project) => world.api("DELETE", `/projects/${project}`)),
    bar(async (project) =>
      world.set({
        WEB_ANALYTICS_WARMING_BLOCKLIST: [...(await readSettings(world.db)).WEB_ANALYTICS_WARMING_BLOCKLIST, project],
      }),
    ),
  ];
  async function step() {
    if (random.chance(0.88)) await network.deliver();
    else await random.pick(OTHER_WORK)();
  }

  async function check() {
    const passes = await world.rows(sql`
      select *, warmed + already_fresh + failed + backed_off + project_gone + over_budget + withheld as ended,
        (select count(*)::int from warms where pass_id = id and outcome is null) as waiting
      from warm_passes where shapes is not null`);
    for (const { id, shapes, ended, waiting, warmed, ends_at, budget_ms } of passes) {
      const { ms, slack, computed } = spendingOf(id);
      expect(ends_at > world.time ? ended + waiting === shapes : ended <= shapes, `the counts of ${id} do not add up`);
      expect(warmed <= computed, `${id} counts warms that were never computed`);
      expect(ms <= budget_ms + slack + 2 * SLOW_MS, `${id} overspent its budget`);
    }
    if (problems.length) throw new Error(problems[0]);
  }
  async function nextHour() {
    world.time = plus(floorTo(world.time, HOUR), HOUR + 5 * MINUTE);
    await plan(world.time.toISOString());
  }

  try {
    for (const _ of range(2)) {
      network.changeWeather();
      await nextHour();
      // Messages come late, and so all at once.
      world.advance(random.pick([5, 15, 15, 50]) * MINUTE);
      for (const _ of range(8 + random.int(10))) {
        await step();
        if (random.chance(0.15)) world.advance(random.int(6 * MINUTE));
      }
      await network.undisturbed(check);
    }

    // The network is sound from here on, but the troubled projects are as they were.
    network.faulty = false;
    await world.set({ WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 3600, WEB_ANALYTICS_WARMING_HOLDOUT_SHARE: 0 });
    world.advance(HOUR);
    application.warms = [];
    await nextHour();
    await network.drain();
    for (const id of HEALTHY.filter((healthy) => !barredAt.has(healthy))) {
      expect(
        application.warms.filter(({ project }) => project === id).length === sizes.get(id),
        `${id} is healthy, but was not warmed once and whole`,
      );
    }
    await check();
  } catch (error) {
    throw seedFailure(seed, "--passes", error, network.trace, world);
  }
  return network.trace;
}
