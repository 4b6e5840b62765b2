import { counted, dollars, duration, percent, when } from "../../presentation/words.ts";
import { parseExactly } from "../../runtime/json.ts";
import { connectPostgres } from "../../runtime/postgres.ts";
import type { Settings } from "../../settings/settings.ts";
import { readSettings } from "../../settings/store.ts";
import { describeChange } from "../../suggestions/checking/changes.ts";
import { readStanding, type Standing } from "../../suggestions/planning/standing.ts";
import { unknownProject } from "../../suggestions/projects/projects.ts";
import { describeDropped } from "../../suggestions/scanning/batch.ts";
import { ttlInWords } from "../../warming/forecast/ttl/describe.ts";
import type { ExplainedVariant, WarmingExplained } from "../../warming/send/explain.ts";
import { explainWarming } from "../../warming/send/explain.ts";
import { abridged } from "../abridge.ts";
import type { Cli } from "../cli.ts";
import { measured } from "../decisions.ts";
import { type Block, table } from "../output.ts";
import { describeFunnel } from "../selection.ts";
import { stageHost } from "../stage.ts";

const TIERS = ["allowlisted", "set up and engaged", "set up", "a member logged in", "not set up, no recent login"];

function describeGate(gate: string, settings: Settings): string | undefined {
  const gates: Record<string, string> = {
    switched_off: "scans are off; `forerunner settings set enabled=true` switches them on",
    not_approved: "its owner has not approved scans (ai_approved is false)",
    blocklisted: "it is on team_blocklist",
    over_budget: `today's scans have reached the daily_budget_usd of ${dollars(settings.daily_budget_usd)}`,
    never_ingested: "it has never sent an event (ingested_event is false)",
    tier_not_open: `only tiers up to ${settings.eligibility_tier} are scanned (eligibility_tier)`,
    unseen: `nobody has seen its suggestions for ${counted(settings.unseen_after_days, "day")} (unseen_after_days); scans resume once someone does`,
  };
  return gates[gate];
}

function describeComparison(reason: string, settings: Settings): string | undefined {
  const reasons: Record<string, string> = {
    no_change: "its events have not changed since its last scan, so those suggestions are still served",
    batch_too_old: `its events have not changed, but its suggestions were at least ${counted(settings.unchanged_refresh_days, "day")} old (unchanged_refresh_days)`,
    unchanged_audit: `its events have not changed, but ${percent(settings.audit_share)} of such projects are scanned as an audit (audit_share)`,
    too_many_events: "it has too many events to compare with its last scan",
  };
  return reasons[reason];
}

function describeNext(standing: Standing, settings: Settings, now: Date): string {
  const { gate, waiting, next_due_at: due, scan_failures, check_failures } = standing;
  if (waiting && waiting !== "reserve") return `under way (${waiting})`;
  if (gate) return `not planned: ${describeGate(gate, settings)}`;
  if (!due || due <= now) {
    if (waiting) return "due now; it is next in line, if the last tick skips a project";
    return `due now; each tick takes at most ${counted(settings.max_children_per_tick, "project")} (max_children_per_tick), the longest overdue first`;
  }
  const failures = check_failures
    ? counted(check_failures, "failed check")
    : scan_failures && counted(scan_failures, "failed scan");
  return `due ${when(due)}${failures ? `, after ${failures}` : ""}`;
}

function describeCheck(check: NonNullable<Standing["last_check"]>): string {
  const numbers =
    check.events === null
      ? ""
      : `; ${measured(check, check.events)} events on ${measured(check, check.active_days)} ${Number(check.active_days) > check.window_days ? "dates in" : "of"} ${check.window_days} days, where the thresholds are ${check.min_events} and ${check.min_active_days}`;
  return `${when(check.at)}: ${check.decision} (${check.reason})${numbers}`;
}

function describeStanding(standing: Standing, settings: Settings, now: Date): Block[] {
  const { runs, last_check, last_requested_at, last_seen_at } = standing;
  const compared =
    last_check?.changes?.map(describeChange).join("; ") || describeComparison(last_check?.reason ?? "", settings);
  const dropped = runs.flatMap((run) =>
    run.dropped.map((item) => `The scan of ${when(run.finished_at)} dropped ${describeDropped(item)}`),
  );
  return [
    table(
      [],
      [
        ["project", standing.name ? `${standing.id} (${standing.name})` : standing.id],
        ["status", standing.status],
        ["tier", `${standing.tier} (${TIERS[standing.tier]})`],
        ["last checked or queued", last_requested_at ? when(last_requested_at) : "never"],
        ["last check", last_check ? describeCheck(last_check) : "none"],
        ...(compared ? [["since last scan", compared]] : []),
        ["last seen", last_seen_at ? when(last_seen_at) : "never"],
        ["next", describeNext(standing, settings, now)],
      ],
    ),
    runs.length > 0 &&
      table(
        ["run", "outcome", "by", "suggestions", "cost", "error"],
        runs.map((run) => [
          when(run.finished_at),
          run.skip_reason ? `${run.status} (${run.skip_reason})` : run.status,
          run.triggered_by,
          run.suggestion_count,
          run.cost_usd === null ? null : dollars(run.cost_usd),
          run.error,
        ]),
      ),
    dropped.length > 0 && dropped,
  ];
}

function describeReason({ reason }: ExplainedVariant, settings: Settings): string {
  const reasons: Record<ExplainedVariant["reason"], string> = {
    due: "due",
    unlikely: `under MIN_CHANCE (${percent(settings.MIN_CHANCE)})`,
    still_fresh: "still fresh",
    too_fast: `under MIN_WAIT_MS (${duration(settings.MIN_WAIT_MS)})`,
    not_top: "not its shape's most requested variant",
    backed_off: "backed off",
  };
  return reasons[reason];
}

function describeLastWarm({ outcome, failures, requested }: ExplainedVariant): string | null {
  return outcome && `${outcome}${failures > 1 ? `, ${failures} times` : ""}${requested ? " (on request)" : ""}`;
}

function describeWarming(explained: WarmingExplained, settings: Settings): Block[] {
  const { cut, shapes, cache_error, reason, funnel, data_changed_at } = explained;
  if (!cut)
    return [`Warming: ${reason ?? `${cache_error ?? "no selection is cached. `forerunner selection` makes one"}.`}`];
  const { MAX_SHAPES: max, MIN_QUERY_COUNT: minimum } = settings;
  const needs =
    cut.shapes >= max
      ? `The selection is full at MAX_SHAPES (${max}), and its least requested shape had ${counted(cut.lowest_demand ?? 0, "request")}`
      : `The selection has room, so a shape needs only ${counted(minimum, "request")} to be in it`;
  const variants = shapes.flatMap(({ rank, variants }) => variants.map((variant) => ({ rank, ...variant })));
  const queries = abridged(variants.map(({ query }) => query));
  const rows = variants.map((variant, index) => [
    variant.rank,
    variant.demand,
    percent(variant.chance),
    duration(variant.cost_ms),
    ttlInWords(variant.life_seconds),
    describeReason(variant, settings),
    variant.next_due_at ? when(variant.next_due_at) : "not within a week",
    describeLastWarm(variant),
    queries[index],
  ]);
  return [
    `Warming: it has ${shapes.length} of the selection's ${counted(cut.shapes, "shape")}. ${needs}.`,
    rows.length > 0 &&
      table(["rank", "demand", "chance", "cost", "TTL", "next pass", "next likely due", "last warm", "query"], rows),
    data_changed_at !== null &&
      `At ${when(data_changed_at)}, the application said that this project's data had changed. Results from before then are recomputed by force.`,
    variants.some((variant) => variant.reason === "backed_off") &&
      "The schedule leaves out a query that keeps failing, for up to a day. `forerunner warm` tries it again at once.",
    ...(funnel ? describeFunnel(funnel) : [reason ?? undefined]),
  ];
}

export function addExplain(cli: Cli): void {
  cli.program
    .command("explain <ID>")
    .description("say why a project was scanned or not, and what is warmed for it")
    .action(async (id) => {
      const host = stageHost(cli);
      const db = connectPostgres(host.env);
      const settings = await readSettings(db);
      const standing = await readStanding(db, id, settings, host.now());
      const warming = await explainWarming(host, db, settings, id);
      if (!standing && !warming.has_requests) throw unknownProject(id);
      const parsed = (some: { query: string }): object => ({ ...some, query: parseExactly(some.query) });
      const shapes = warming.shapes.map((shape) => ({ ...parsed(shape), variants: shape.variants.map(parsed) }));
      cli.show({ id, status: null, last_requested_at: null, ...standing, warming: { ...warming, shapes } }, () => [
        !standing && `"${id}" is not a registered project, so it is never scanned.`,
        standing &&
          standing.id !== id &&
          `"${id}" is a child project, so its root, "${standing.id}", is scanned for it.`,
        ...(standing ? describeStanding(standing, settings, host.now()) : []),
        ...describeWarming(warming, settings),
      ]);
    });
}
