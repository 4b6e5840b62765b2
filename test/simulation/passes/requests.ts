// The application's own requests for warms, and what must hold of those that were accepted.
import sql from "sql-template-tag";
import { floorTo, HOUR } from "../../../packages/runtime/time.ts";
import { type Random, range } from "../../support/random.ts";
import type { World } from "../../support/world.ts";
import { COSTLY, HEALTHY, QUERIES, TROUBLED } from "./fleet.ts";
import { type Evidence, hasSpentItsTenth } from "./promises.ts";

interface Accepted {
  id: string;
  project: string;
  force: boolean;
  limit: number;
  /** How many requests had left the warmers before it. */
  sentBefore: number;
}

export interface Asking {
  world: World;
  random: Random;
  evidence: Evidence;
  accepted: Accepted[];
  wait(ms: number): Promise<void>;
  note(text: string): void;
}

/** A few requests in quick succession, many of them for one project. Gives the promise that is broken, if any. */
export async function askForWarms({ world, random, evidence, accepted, wait, note }: Asking) {
  const anyProject = () => random.pick([...HEALTHY, ...TROUBLED, COSTLY]);
  const favourite = anyProject();
  for (const _ of range(1 + random.int(6))) {
    const project = random.chance(0.5) ? favourite : anyProject();
    const options = { force: random.chance(0.6), limit: random.pick([1, 2, 20, 20]) };
    const sentBefore = evidence.sent.length;
    const mustBeRefused = hasSpentItsTenth(evidence, project, Number(floorTo(world.time, HOUR)), Number(world.time));
    const { status, body } = await world.clock.standStill(() =>
      world.api("POST", `/projects/${project}/warm`, options),
    );
    note(`${project} asks for ${JSON.stringify(options)}: ${status} ${JSON.stringify(body)}`);
    if (status === 202 && mustBeRefused) return `a request of ${project} was accepted after it had spent its tenth`;
    if (status === 202) accepted.push({ id: body.id, project, ...options, sentBefore });
    await wait(random.pick([0, random.int(1000), random.int(5000)]));
  }
}

/** Once its pass has ended. Gives the promise that is broken, if any. */
export async function brokenFor(world: World, request: Accepted, { sent, barredAt }: Evidence) {
  const { id, project, force, limit, sentBefore } = request;
  const { status, body: outcomes } = await world.api("GET", `/warms/${id}`);
  if (status !== 200) return barredAt.has(project) ? undefined : `the request ${id} is gone`;
  // The application rejected the token, as far as the sender could tell.
  if (outcomes.stopped) return undefined;

  const [{ is_planned, limit_reached }] = await world.rows(sql`
    select planned_calls = calls as is_planned, limit_reached
    from warm_requests r join warm_passes pass on pass.id = r.pass_id where r.id = ${id}`);
  if (!is_planned) return `the request ${id} was never planned`;
  const { over_budget, failed, project_gone, dropped } = outcomes;
  if (dropped && !TROUBLED.includes(project)) return `${dropped} warms of the request ${id} got no outcome`;
  if (!force) return undefined;

  const later = sent.slice(sentBefore).filter((one) => one.project === project && one.isRequested && one.force);
  const forced = new Set(later.map(({ n }) => n)).size;
  const wanted = Math.min(limit, QUERIES.filter((query) => query.project === project).length);
  const troubled = failed + project_gone + dropped;
  if (forced + over_budget + troubled < wanted)
    return `${forced} of ${wanted} queries were sent by force after the request ${id}, and it does not say why`;
  return forced || troubled || limit_reached ? undefined : `no warm followed the forced request ${id}`;
}
