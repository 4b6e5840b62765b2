import { messageOf } from "../../runtime/errors.ts";
import type { Host } from "../../runtime/host.ts";
import { parseExactly } from "../../runtime/json.ts";
import { connectPostgres, type Postgres } from "../../runtime/postgres.ts";
import { counted, when } from "../../runtime/words.ts";
import type { Settings } from "../../settings/settings.ts";
import { readSettings } from "../../settings/store.ts";
import { readStanding, type Standing } from "../../suggestions/evidence/standing.ts";
import { unknownProject } from "../../suggestions/projects/projects.ts";
import { readProjectPass } from "../../warming/passes/passes.ts";
import { readProjectShapes } from "../../warming/selection/browse.ts";
import { connectCache, fetchManifest } from "../../warming/selection/cache.ts";
import type { Shape } from "../../warming/selection/shape.ts";
import { measured } from "../decisions.ts";
import { type Block, table } from "../output.ts";
import { program, show } from "../program.ts";
import { abridged } from "../selection.ts";
import { stageHost } from "../stage.ts";

const TIERS = ["allowlisted", "set up and engaged", "set up", "a member logged in", "not set up, no recent login"];
const GATES: Record<string, string> = {
  switched_off: "scans are switched off",
  not_approved: "its owner has not approved scans (ai_approved)",
  blocklisted: "it is on team_blocklist",
  never_ingested: "it has never sent an event (ingested_event)",
  tier_not_open: "its tier is above eligibility_tier",
};

function describeNext({ gate, waiting, next_due_at: due, scan_failures, check_failures }: Standing, now: Date): string {
  if (waiting && waiting !== "reserve") return `under way (${waiting})`;
  if (gate) return `not planned: ${GATES[gate]}`;
  if (!due || due <= now)
    return `due now; ${waiting ? "it was in the last tick's reserve" : "a tick takes it when its turn comes under the cap"}`;
  const failures = check_failures
    ? counted(check_failures, "failed check")
    : scan_failures && counted(scan_failures, "failed scan");
  return `due ${when(due)}${failures ? `, after ${failures}` : ""}`;
}

function describeCheck(check: NonNullable<Standing["last_check"]>): string {
  const numbers =
    check.events === null
      ? ""
      : `; ${measured(check, check.events)} events on ${measured(check, check.active_days)} of ${check.window_days} days, against lines of ${check.min_events} and ${check.min_active_days}`;
  return `${when(check.at)}: ${check.decision} (${check.reason})${numbers}`;
}

function describeStanding(standing: Standing, now: Date): Block[] {
  const { runs, last_check, last_requested_at } = standing;
  return [
    table(
      [],
      [
        ["project", standing.name ? `${standing.id} (${standing.name})` : standing.id],
        ["status", standing.status],
        ["tier", `${standing.tier} (${TIERS[standing.tier]})`],
        ["last requested", last_requested_at ? when(last_requested_at) : "never"],
        ["last check", last_check ? describeCheck(last_check) : "none"],
        ["next", describeNext(standing, now)],
      ],
    ),
    runs.length > 0 &&
      table(
        ["run", "outcome", "by", "suggestions", "error"],
        runs.map((run) => [when(run.finished_at), run.status, run.triggered_by, run.suggestion_count, run.error]),
      ),
  ];
}

interface Warming {
  /** Null when no selection could be read. */
  cut: { shapes: number; lowest_demand: number | null } | null;
  cache_error: string | null;
  last_pass_at: Date | null;
  shapes: (Shape & { outcome: string | null; failures: number })[];
}

async function readWarming(host: Host, db: Postgres, id: string): Promise<Warming> {
  const pass = await readProjectPass(db, id);
  const none: Warming = { cut: null, cache_error: null, last_pass_at: pass?.started_at ?? null, shapes: [] };
  try {
    const cache = connectCache(host);
    const manifest = await fetchManifest(cache);
    if (!manifest) return none;
    const shapes = (await readProjectShapes(cache, manifest, id)).map((shape) => ({
      ...shape,
      outcome: pass?.outcomes[shape.shape_id] ?? null,
      failures: pass?.backoff[shape.shape_id]?.failures ?? 0,
    }));
    return { ...none, shapes, cut: { shapes: manifest.shapes, lowest_demand: manifest.lowest_demand } };
  } catch (error) {
    return { ...none, cache_error: messageOf(error) };
  }
}

function describeWarming({ cut, shapes, cache_error }: Warming, settings: Settings): Block[] {
  if (!cut) return [`Warming: ${cache_error ?? "no selection is cached"}.`];
  const { WEB_ANALYTICS_WARMING_MAX_SHAPES: max, WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT: minimum } = settings;
  const needs =
    cut.shapes >= max
      ? `The cut at rank ${max} falls at a demand of ${cut.lowest_demand}`
      : `The cut at rank ${max} is not reached, so a shape needs ${counted(minimum, "run")}`;
  return [
    `Warming: it has ${shapes.length} of the selection's ${counted(cut.shapes, "shape")}. ${needs}.`,
    shapes.length > 0 &&
      table(
        ["rank", "demand", "last pass", "query"],
        shapes.map((shape) => [shape.rank, shape.demand, shape.outcome, abridged(shape.query)]),
      ),
  ];
}

program
  .command("explain <ID>")
  .description("say why a project was scanned or not, and what is warmed for it")
  .action(async (id) => {
    const host = stageHost();
    const db = connectPostgres(host.env);
    const settings = await readSettings(db);
    const standing = await readStanding(db, id, settings, host.now());
    const warming = await readWarming(host, db, id);
    if (!standing && !warming.shapes.length) throw unknownProject(id);
    const shapes = warming.shapes.map((shape) => ({ ...shape, query: parseExactly(shape.query) }));
    show({ id, status: null, last_requested_at: null, ...standing, warming: { ...warming, shapes } }, () => [
      !standing && `"${id}" is not a registered project, so it is never scanned.`,
      standing && standing.id !== id && `"${id}" is a child; scans go by its root.`,
      ...(standing ? describeStanding(standing, host.now()) : []),
      ...describeWarming(warming, settings),
    ]);
  });
