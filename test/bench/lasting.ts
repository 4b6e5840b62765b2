// Whether warming lasts where hits are not logged: twelve weeks of the real plan, scored by the judge.
// There are 30 projects, and weeks 3 to 12 are scored. The cost is the warms' query time as a multiple of users' own.
import { ok } from "node:assert";
import { percent } from "../../packages/presentation/words.ts";
import { simulate } from "../judge/cache.ts";
import { dice } from "../judge/dice.ts";
import { type Ask, DAY, fleetAsks } from "../judge/fleet.ts";
import { FIRST_DAY, liveWarms } from "../support/judged.ts";
import { row } from "./measure.ts";

const WEEK = 7 * DAY;
const FROM = FIRST_DAY + 2 * WEEK;
const [SCORED_FROM, UNTIL] = [FROM + 2 * WEEK, FROM + 12 * WEEK];

/** Each month, a tenth of the tenants that are left leave for good. */
function withLeaving(asks: Ask[]) {
  const leavesAt = (project: string) =>
    FIRST_DAY + (30 * DAY * Math.log(dice(`leaving ${project}`).between(0, 1))) / Math.log(0.9);
  const ends = new Map([...new Set(asks.map(({ project }) => project))].map((id) => [id, leavesAt(id)]));
  return asks.filter(({ project, at }) => at < ends.get(project));
}

async function warmForWeeks(asks: Ask[], ttl: number, options = {}) {
  const warms = await liveWarms(asks, { from: FROM, until: UNTIL, ttl, ...options });
  const [cold, warmed] = [[], warms].map((some) => simulate(asks, { ttl }, some));
  const unwarmed = cold.waited(SCORED_FROM, UNTIL).queries;
  const ours = warmed.log.filter(({ time, tags }) => tags.request_name && time >= SCORED_FROM);
  const lastAsked = new Map(asks.map(({ project, at }) => [project, at]));
  return {
    spared: 1 - warmed.waited(SCORED_FROM, UNTIL).queries / unwarmed,
    cost: ours.reduce((sum, { ms }) => sum + ms, 0) / 1000 / unwarmed,
    daysAfterLast: warms.reduce((most, { at, project }) => Math.max(most, at - lastAsked.get(project)), 0) / DAY,
  };
}

export function lasting(_: unknown, seed = "lasting benchmark") {
  const fleet = { seed, projects: 30, start: FIRST_DAY, days: 14 * 7 };
  const fleets = {
    offices: fleetAsks(fleet),
    "offices, some leaving": withLeaving(fleetAsks(fleet)),
    "one visit a day": fleetAsks({ ...fleet, reloads: false }),
  };
  const cases = Object.entries(fleets).flatMap(([name, asks]) => [
    [`${name}, 6 hours`, asks, 21_600, 90],
    [`${name}, 1 hour`, asks, 3600, 88],
  ]);
  return Array.fromAsync(cases, async ([name, asks, ttl, target]) => {
    const ours = await warmForWeeks(asks, ttl);
    const seen = await warmForWeeks(asks, ttl, { hitsSeen: true });
    ok(ours.daysAfterLast <= 56);
    const note = `at a cost of ${ours.cost.toFixed(2)}; logged hits spare ${percent(seen.spared)} at ${seen.cost.toFixed(2)}; warmed for up to ${Math.ceil(ours.daysAfterLast)} days after a tenant's last request`;
    return {
      ...row(`lasting: ${name}`, "% spared", 100 * ours.spared, target, 1, note),
      ratio: (100 * ours.spared) / target,
    };
  });
}
