// What must hold whatever happens. It is told what the outside world saw, and holds the stores against that.
import sql from "sql-template-tag";
import type { ScanRequest } from "../support/agent.ts";
import type { World } from "../support/world.ts";

/** A scanner's minute, less what it keeps back and what slow calls before its claim have taken. */
const SHORTEST_CALL = 30_000;

export function createObserver(world: World, active: Set<string>, poison: string) {
  const problems: string[] = [];
  const expect = (holds: unknown, problem: string) => void (holds || problems.push(problem));
  /** Each call's deadline, which is a fixed time after its scanner claimed the scan. */
  const deadlines = new Map<string, number>();
  const paid = new Map<string, unknown>();
  const offers = new Map<string, string[]>();
  const dismissals = new Set<string>();
  /** Both outlive a deleted project's rows. */
  const forwarded = new Map<string, Set<string>>();
  const outcomes = new Map<string, { project: string; status: string }>();

  async function check() {
    const [{ requests, runs, projects }] = await world.rows(sql`
      select
        (select coalesce(json_agg(r), '[]') from (select r.id, r.state, r.decision, r.tick_id, r.project_id,
          (t.settings ->> 'max_children_per_tick')::int as cap from requests r left join ticks t on t.id = r.tick_id) r) as requests,
        (select coalesce(json_agg(runs order by seq), '[]') from runs) as runs,
        (select coalesce(json_agg(p), '[]') from (select id, status, last_requested_at,
          array(select skill_name from suggestions where project_id = p.id and hidden) as hidden,
          array(select item ->> 'skill_name' from suggestions s where project_id = p.id and s.batch_id = p.batch_id order by position) as items
        from projects p) p) as projects`);

    for (const { id, tick_id, cap, decision, state, project_id } of requests) {
      if (decision === "scan") {
        forwarded.set(tick_id, (forwarded.get(tick_id) ?? new Set()).add(id));
        expect(forwarded.get(tick_id).size <= cap, `tick ${tick_id} forwarded more than its cap of ${cap}`);
        expect(project_id === null || active.has(project_id), `${project_id} was forwarded though it is not active`);
      }
      // Only a scan that has failed can end again.
      const statuses = runs.filter((run) => run.scan_id === id).map((run) => run.status);
      const hasEnded = ["skipped", "completed", "failed"].includes(state);
      expect(!hasEnded || statuses.pop() === state, `a ${state} request lacks its run`);
      expect(
        statuses.every((status) => status === "failed"),
        `a ${state} request has a run too many`,
      );
    }
    for (const { id, project_id, status, skip_reason, seq } of runs) {
      expect((outcomes.get(id)?.status ?? status) === status, "a run's outcome changed");
      outcomes.set(id, { project: project_id, status });
      expect(skip_reason !== "low_activity" || !active.has(project_id), `${project_id} is active but was skipped`);
      expect((status === "skipped") === Boolean(skip_reason), "a skip has no reason, or a scan has one");
      const lastScan = runs.findLast(
        (run) => run.project_id === project_id && run.status !== "skipped" && run.seq < seq,
      );
      expect(
        skip_reason !== "unchanged" ||
          (active.has(project_id) && lastScan?.status === "completed" && lastScan.triggered_by !== "manual"),
        `${project_id} was skipped as unchanged with no counted scan to go by`,
      );
    }
    for (const { id, status, last_requested_at, hidden, items } of projects) {
      expect(status !== "low_activity" || !active.has(id), `${id} is active but is stamped low_activity`);
      expect(id !== poison || (!status && !last_requested_at), "a failed read stamped its project");
      const latest = runs.findLast((run) => run.project_id === id && run.status === "completed");
      expect(
        latest ? offers.get(latest.scan_id)?.includes(items.join()) : !items.length,
        `${id} does not hold its latest batch`,
      );
      for (const key of dismissals)
        expect(!key.startsWith(`${id} `) || hidden.includes(key.split(" ")[1]), `the dismissal ${key} was lost`);
    }
    if (problems.length) throw new Error(problems[0]);
  }

  /** The operator can call a scan off before its agent is asked again, and after six calls it is given up with its cause. */
  async function checkPaidScans() {
    const scans = await world.rows(sql`
      select r.id, r.state, r.reason, r.project_id, r.tries, (select error from runs where scan_id = r.id order by seq desc limit 1),
        (select sum(cost_usd)::float8 from scan_costs where scan_id = r.id) as cost
      from requests r where r.id = any(${[...paid.keys()]}::uuid[])`);
    for (const { id, state, reason, project_id, tries, error, cost } of scans) {
      const isCalledOff =
        project_id === null || (state === "closed" && ["switched_off", "blocklisted"].includes(reason));
      if (isCalledOff || (tries >= 6 && error?.includes("could not store"))) continue;
      expect(state === "completed", `a batch that was paid for is lost: its scan is ${state} (${error ?? reason})`);
      expect(cost === (paid.get(id) === 0.5 ? 0.5 : null), `a cost of ${paid.get(id)} was stored as ${cost}`);
    }
  }

  return {
    check,
    expect(holds: boolean, problem: string) {
      if (!holds) throw new Error(problem);
    },
    agentCalled({ scan_id, deadline }: ScanRequest) {
      const sinceLastCall = Date.parse(deadline) - (deadlines.get(scan_id) ?? 0);
      expect(sinceLastCall >= SHORTEST_CALL, "the agent was asked again while its last call was still under way");
      deadlines.set(scan_id, Date.parse(deadline));
    },
    paidFor: ({ scan_id }: ScanRequest, cost: unknown) => paid.set(scan_id, cost),
    offered: (scan: string, skills: string[]) => offers.set(scan, [...(offers.get(scan) ?? []), skills.join()]),
    dismissed: (project: string, skill: string) => dismissals.add(`${project} ${skill}`),
    deleted(project: string) {
      for (const [id, outcome] of outcomes) if (outcome.project === project) outcomes.delete(id);
    },
    sawSelection(shapes: { demand: number }[]) {
      expect(
        shapes.length === 3 && new Set(shapes.map(({ demand }) => demand)).size === 1,
        "a reader saw a partial or mixed selection",
      );
    },
    /** Once the faults have stopped and a sweep has run. */
    async checkSettled() {
      await checkPaidScans();
      const events = Map.groupBy(world.published, ({ detail }) => detail.run_id);
      for (const [id, { status }] of outcomes)
        expect(events.get(id)?.[0]?.detail.status === status, `a ${status} run has no event`);
      for (const copies of events.values()) {
        expect(
          new Set(copies.map(({ time, detail }) => time + JSON.stringify(detail))).size === 1,
          "an event's copies differ",
        );
      }
      await check();
    },
  };
}
