// One seed: the real handlers and SQL through simulated weeks, with every fault injected at the network edge.
// Ticks repeat, come late and overlap. Messages repeat, reorder and are redriven. Sends are partial, answers are lost,
// and invocations crash after a side effect. Postgres goes away as the agent answers, for seconds or for an hour.
// A store goes silent, for one call or for a whole round: it takes the call, may act on it, and never answers.
// Settings change and projects are deleted in mid-tick.
//
// Throughout (observer.ts), no tick passes its cap, the agent is asked again only after a call was cut off, no active project or failed read is
// stamped quiet, a project is skipped as unchanged only after a scan that succeeded, every outcome has one run and an event, no item or dismissal is lost, and a reader sees a whole selection.
// Once the faults stop, every project gets its turn, also beside one whose read always fails, and when more are due
// than ticks can take. By then every batch that the agent gave is stored, and its cost is counted once.
//
// Only one call is ever under way. Overlap comes from running other work in the middle of a call, which keeps
// a seed repeatable. True parallelism is left to the racing tests on PostgreSQL.

import sql from "sql-template-tag";
import { DAY, HOUR, MINUTE, plus, SECOND } from "../../packages/runtime/time.ts";
import { batchOf, SCAN_SECRET, type ScanRequest, type startAgent } from "../support/agent.ts";
import { select } from "../support/demand.ts";
import { range, seeded } from "../support/random.ts";
import type { World } from "../support/world.ts";
import { createNetwork, seedFailure } from "./network.ts";
import { createObserver } from "./observer.ts";

export type Agent = Awaited<ReturnType<typeof startAgent>>;

const SKILLS = ["one", "two", "three"];
const ROUNDS = 9;
/** Longer than any wait that faults can cause, with `refresh_days` at 1: 16 days behind the breaker. */
const LONGEST_WAIT = 17 * DAY;
const SETTLING_TICKS = 12;

export async function simulate(world: World, agent: Agent, seed: number) {
  await world.reset();
  world.skipsWaits = true;
  const random = seeded(seed);
  const roots = range(4 + random.int(3)).map((n) => `p${n}`);
  const active = new Set(roots.filter(() => random.chance(0.55)));
  // Its activity read never works, and it sorts first.
  const poison = "a-poison";
  const observer = createObserver(world, active, poison);
  const network = createNetwork(world, random, poison, () => step());
  const late: ScanRequest[] = [];
  const fired: string[] = [];
  let selections = 0;

  await world.addProjects(poison, ...roots, ...roots.map((id) => ({ id: `${id}-child`, parent_id: id })));
  // Active projects are over both lines on every simulated day, some only through their child; quiet ones never are.
  const sources = roots.map((id) => [random.pick([id, `${id}-child`]), active.has(id) ? 1 : 9] as const);
  await world.addEvents(
    ...sources.map(([id, every]) =>
      range(250 / every).map((n): [string, number, string] => [id, world.ago((20 - n * every) * DAY), ""]),
    ),
  );
  const limits = () => ({ max_children_per_tick: 1 + random.int(3), overselect_factor: 1 + random.int(3) });
  await world.enable({ ...limits(), min_events_in_window: 10, refresh_days: random.pick([1, 3]) });
  await world.set({ unchanged_refresh_days: random.pick([0, 28, 28]), unseen_after_days: random.pick([0, 2]) });
  await world.set({ WEB_ANALYTICS_WARMING_ENABLED: true, WEB_ANALYTICS_WARMING_DAYS: 90 });
  world.configure({ SCAN_URL: agent.url, SCAN_SECRET });

  function batchFor(scan: ScanRequest) {
    const skills = SKILLS.filter(() => random.chance(0.6));
    observer.offered(scan.scan_id, skills);
    return { ...batchOf(...skills), cost_usd: random.pick([0.5, 0.5, "some", undefined]) };
  }
  /** The agent answers a repeated `scan_id` as before. */
  const answered = new Map<string, { status: number; body: string | null }>();
  function firstAnswer(scan: ScanRequest) {
    const fate = network.faulty
      ? random.pick(["batch", "batch", "batch", "later", "later", "down", "nonsense"])
      : "batch";
    if (fate === "later") late.push(scan);
    if (fate !== "batch")
      return { status: { later: 202, down: 503 }[fate] ?? 200, body: fate === "later" ? null : "<html>" };
    const batch = batchFor(scan);
    observer.paidFor(scan, batch.cost_usd);
    return { status: 200, body: JSON.stringify(batch) };
  }
  agent.answer = async (scan) => {
    const { status, body } = answered.get(scan.scan_id) ?? firstAnswer(scan);
    if (status !== 503) {
      observer.agentCalled(scan);
      answered.set(scan.scan_id, { status, body });
    }
    await network.maybeOverlap();
    if (network.faulty && random.chance(0.3)) network.stopPostgres(random.pick([3 * SECOND, 2 * MINUTE, HOUR]));
    return new Response(body, { status });
  };

  async function tick(time = world.time.toISOString()) {
    fired.push(time);
    await network.invocation(`tick ${time}`, () => world.invoke("planner", { time }));
  }
  const api = (...request: Parameters<World["api"]>) =>
    network.invocation(`api ${request[0]}`, () => world.api(...request));

  const OTHER_WORK = {
    repeatedTick: () => tick(random.pick(fired)),
    lateTick: () => tick(new Date(world.ago(random.int(2 * HOUR))).toISOString()),
    async overlappingTick() {
      world.advance(30 * MINUTE);
      await tick();
    },
    redrive: async () => network.redrive(),
    refresh: () => api("POST", `/projects/${random.pick(roots)}/suggestions/refresh`),
    view: () => api("POST", `/projects/${random.pick(roots)}/suggestions/seen`),
    markStale: () => api("POST", `/projects/${random.pick(roots)}/suggestions/stale`),
    async dismiss() {
      const [project, skill] = [random.pick(roots), random.pick(SKILLS)];
      if ((await api("POST", `/projects/${project}/suggestions/${skill}/dismiss`))?.status === 204)
        observer.dismissed(project, skill);
    },
    async lateAnswer() {
      const scan = late.at(-1 - random.int(2));
      if (scan) await api("POST", `/scans/${scan.scan_id}/result`, batchFor(scan), scan.result_token);
    },
    settings: () =>
      network.undisturbed(() =>
        world.set(
          random.pick([
            limits(),
            { enabled: random.chance(0.5) },
            { daily_budget_usd: random.pick([0, 0.5, 1]) },
            { team_blocklist: random.chance(0.5) ? [random.pick(roots)] : [] },
          ]),
        ),
      ),
    async deleteProject() {
      const project = random.pick(roots);
      if (!random.chance(0.3)) return;
      await network.undisturbed(async () => {
        await observer.check();
        for (const id of [`${project}-child`, project]) await world.api("DELETE", `/projects/${id}`);
        observer.deleted(project);
      });
    },
    async selection() {
      if (network.selecting || selections++ > 2) return;
      // Each selection differs from the last in every shape, so that a mix of two would show.
      await world.addLog(...range(3).map((n) => world.runs(n + 1, { kind: "WebQ" }, 2, { at: world.ago(0) })));
      const options = { refresh: random.chance(0.5), mayLag: true, remainingMs: () => 2 * MINUTE };
      network.selecting = true;
      const shapes = await network.invocation("selection", () => select(world, options));
      network.selecting = false;
      if (shapes) observer.sawSelection(shapes);
    },
    async selectionReader() {
      const page = await api("GET", "/warming/selection");
      if (page?.body.selected_at) observer.sawSelection(page.body.selection);
    },
  };

  async function step() {
    if (random.chance(0.7) && (await network.deliver())) return;
    await random.pick([...Object.values(OTHER_WORK), OTHER_WORK.lateAnswer, OTHER_WORK.dismiss])();
  }
  const check = () => network.undisturbed(observer.check);
  async function calmTick(wait: number) {
    world.advance(wait);
    await tick();
    await network.drain();
    await check();
  }

  try {
    for (const _ of range(ROUNDS)) {
      world.advance(random.pick([30 * MINUTE, 2 * HOUR, DAY, 3 * DAY, 7 * DAY]));
      if (random.chance(0.7)) await network.undisturbed(() => world.set({ enabled: true }));
      network.changeWeather();
      await tick();
      for (const _ of range(4 + random.int(8))) await step();
      if (random.chance(0.4)) await network.drain();
      await check();
    }

    network.faulty = false;
    await world.set({
      enabled: true,
      team_blocklist: [],
      daily_budget_usd: 0,
      max_children_per_tick: 2,
      overselect_factor: 2,
      refresh_days: 1,
    });
    await network.drain();
    // The first may take up a scan that was cut off, which the agent leaves at 202, and the second then ends that.
    for (const _ of range(2)) await calmTick(4 * HOUR);
    world.advance(LONGEST_WAIT);
    const dueFrom = world.time;
    const undecided = async (since: Date) =>
      world.rows(sql`select id, status from projects p where parent_id is null and id <> ${poison}
        and not exists (select from runs where project_id = p.id and requested_at >= ${since} and status <> 'failed')`);
    await world.set({ max_children_per_tick: 1 });
    for (let ticks = 0; (await undecided(dueFrom)).length; ticks++) {
      observer.expect(
        ticks < SETTLING_TICKS,
        `due projects were still undecided ${ticks} ticks after the faults stopped`,
      );
      await calmTick(30 * MINUTE);
    }
    await observer.checkSettled();

    // Everybody is due again at each of these ticks, which takes one project.
    await world.set({ overselect_factor: 1 });
    for (const _ of range(2)) {
      const from = plus(world.time, 1);
      for (let ticks = 0; (await undecided(from)).length; ticks++) {
        observer.expect(ticks < roots.length + 4, "a project did not get its turn while more were due than ticks take");
        await calmTick(DAY);
      }
    }

    await world.set({ max_children_per_tick: 10, team_blocklist: [poison, ...active] });
    const decidedUntil = world.time;
    await calmTick(DAY);
    const stillWaiting = (await undecided(new Date(Number(decidedUntil) + 1))).filter(({ id }) => !active.has(id));
    observer.expect(!stillWaiting.length, "a quiet project was not due again after one refresh window");
  } catch (error) {
    throw seedFailure(seed, "", error, network.trace, world);
  }
  return network.trace;
}
