// Why a project's queries are warmed, or not.

import { counted, when } from "../../presentation/words.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Host } from "../../runtime/host.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { epochSeconds, SECOND } from "../../runtime/time.ts";
import { configuredProfile } from "../application/configured.ts";
import type { Judgement, KnownVariant } from "../forecast/due.ts";
import { PASS_PERIOD, passAfter } from "../forecast/timing.ts";
import { readTtls } from "../forecast/ttl/ttls.ts";
import { readChanges } from "../ingest/changes.ts";
import { deletedProjects } from "../ingest/deleted.ts";
import type { Funnel } from "../ingest/funnel.ts";
import { OF_PROJECT, traceFunnel } from "../ingest/funnel.ts";
import { connectIngesting, ingestLatest } from "../ingest/ingest.ts";
import { connectQueryLog } from "../ingest/query-log.ts";
import { openReader } from "../ingest/reader.ts";
import { lookbackStart } from "../ingest/spans.ts";
import { connectStore, readDemand } from "../ingest/store.ts";
import { readProject } from "../select/browse.ts";
import { shapesOf } from "../select/cut.ts";
import { demandedVariants } from "../select/demanded.ts";
import type { Manifest } from "../select/pieces.ts";
import { connectCache, fetchManifest } from "../select/redis-copy.ts";
import type { ListedShape, SelectedProject, Variant } from "../select/shape.ts";
import { listShapes, withinLimits } from "../select/shape.ts";
import type { WarmingSettings } from "../settings.ts";
import { planWarms } from "./plan.ts";
import { withAllKnown } from "./plan-inputs.ts";
import { lastPassAt } from "./variants.ts";

/** A user is waiting, and a project that is not selected is not worth a long read. */
const READ_SECONDS = 30;
/** A week of hourly passes. */
const PASSES_AHEAD = 168;

export interface ExplainedVariant {
  query: string;
  demand: number;
  /** Its TTL. */
  life_seconds: number;
  /** These four are for the next scheduled pass. */
  chance: number;
  cost_ms: number;
  due: boolean;
  reason: Judgement["reason"];
  /** The first pass in the coming week that would warm it, if nobody asks for it meanwhile. */
  next_due_at: Date | null;
  /** Of its last warm. `requested` says that the application had asked for that. */
  outcome: string | null;
  requested: boolean;
  failures: number;
}

export interface WarmingExplained {
  /** The selection's size, and the demand of its last shape. Null when no selection could be read. */
  cut: { shapes: number; lowest_demand: number | null } | null;
  cache_error: string | null;
  last_pass_at: Date | null;
  /** When the application last said that its data had changed. */
  data_changed_at: Date | null;
  /** Why the project has no selected shape. Null if it has one, or there is no selection. */
  reason: string | null;
  funnel: Funnel | null;
  /** The log has requests of it, so it exists, registered or not. */
  has_requests: boolean;
  shapes: (ListedShape & Pick<ExplainedVariant, "outcome" | "failures"> & { variants: ExplainedVariant[] })[];
}

export async function explainWarming(
  host: Host,
  db: Postgres,
  settings: WarmingSettings,
  id: string,
): Promise<WarmingExplained> {
  const changed = (await readChanges(db, [id], host.now()))(id).at(-1);
  const none: WarmingExplained = {
    cut: null,
    cache_error: null,
    last_pass_at: await lastPassAt(db, id),
    data_changed_at: changed === undefined ? null : new Date(changed * SECOND),
    reason: null,
    funnel: null,
    has_requests: false,
    shapes: [],
  };
  if ((await deletedProjects(db)).includes(id)) return { ...none, reason: "It was deleted." };
  if (settings.BLOCKLIST.includes(id)) return { ...none, has_requests: true, reason: "It is on warming's BLOCKLIST." };

  let cached: { manifest: Manifest; project: SelectedProject };
  try {
    const cache = connectCache(host);
    const manifest = await fetchManifest(cache);
    if (!manifest) return none;
    cached = { manifest, project: withinLimits(await readProject(cache, manifest, id), settings) };
  } catch (error) {
    return { ...none, cache_error: messageOf(error) };
  }
  const { manifest, project } = cached;
  if (host.env.CLICKHOUSE_URL) await ingestLatest(connectIngesting(host));
  const about = { ...none, cut: { shapes: manifest.shapes, lowest_demand: manifest.lowest_demand } };
  if (project.shapes.length)
    return {
      ...about,
      has_requests: true,
      shapes: await explainShapes(host, db, manifest, project, settings),
    };
  const why = await whyNotSelected(host, db, manifest, id, settings).catch((error) => ({
    reason: `The query log could not be read to say why. ${messageOf(error)}`,
  }));
  return { ...about, ...why };
}

async function explainShapes(
  host: Host,
  db: Postgres,
  manifest: Manifest,
  project: SelectedProject,
  settings: WarmingSettings,
): Promise<WarmingExplained["shapes"]> {
  const ttls = await readTtls(db, configuredProfile(host.env), settings);
  const known = await withAllKnown(
    { store: connectStore(host.env), ttls, readAt: new Date(manifest.read_at), now: host.now() },
    [project],
  );

  const nextPass = passAfter(epochSeconds(host.now()));
  const inNextPass = new Map<string, Pick<KnownVariant, "last_warm"> & Judgement>();
  const firstDue = new Map<string, Date>();
  for (let now = nextPass; now < nextPass + PASSES_AHEAD * PASS_PERIOD; now += PASS_PERIOD) {
    await planWarms([known], {
      kind: "scheduled",
      now,
      model: manifest.model,
      settings,
      forecastsReads: false,
      onJudged({ variant_id, last_warm }, judgement) {
        if (now === nextPass) inNextPass.set(variant_id, { ...judgement, last_warm });
        if (judgement.reason === "due" && !firstDue.has(variant_id)) firstDue.set(variant_id, new Date(now * SECOND));
      },
    });
  }

  const explain = ({ variant_id, query, demand }: Variant): ExplainedVariant[] => {
    const judged = inNextPass.get(variant_id);
    if (!judged) return [];
    const { chance, cost_ms, reason, ttl, last_warm } = judged;
    return [
      {
        query,
        demand,
        life_seconds: ttl,
        chance,
        cost_ms,
        due: reason === "due",
        reason,
        next_due_at: firstDue.get(variant_id) ?? null,
        outcome: last_warm?.outcome ?? null,
        requested: last_warm?.requested ?? false,
        failures: last_warm?.failures ?? 0,
      },
    ];
  };
  return listShapes(project).map((entry, index) => {
    const variants = project.shapes[index]?.variants.flatMap(explain) ?? [];
    return { ...entry, outcome: variants[0]?.outcome ?? null, failures: variants[0]?.failures ?? 0, variants };
  });
}

async function whyNotSelected(
  host: Host,
  db: Postgres,
  manifest: Manifest,
  id: string,
  settings: WarmingSettings,
): Promise<Partial<WarmingExplained>> {
  const { DAYS: days, MIN_QUERY_COUNT: min_demand, MAX_SHAPES: max_shapes } = settings;
  const [store, lookback] = [connectStore(host.env), lookbackStart(days, host.now())];
  const [project] = await Array.fromAsync(readDemand(store, [lookback, epochSeconds(host.now())], [id]));
  const shapes = shapesOf(project ? demandedVariants(project, store.dates, lookback) : [], settings);
  const [total, best] = [shapes.reduce((sum, { demand }) => sum + demand, 0), shapes[0]?.demand ?? 0];
  if (!total) {
    const reader = await openReader(connectQueryLog(host.env), db, settings);
    const funnel = await traceFunnel(reader, settings, host.now(), { project: id, seconds: READ_SECONDS });
    return {
      reason: funnel.advice,
      funnel,
      has_requests: funnel.steps.some(({ step, rows }) => step === OF_PROJECT && rows),
    };
  }
  const has = `It has ${counted(total, "request")} in the last ${counted(days, "day")}, and its top shape has ${best.toLocaleString("en-US")}`;
  let reason = `${has}, which it has reached since the selection was made. The next selection, from ${when(manifest.expires_at)}, will have it.`;
  if (best < min_demand) reason = `${has}, under the minimum of ${min_demand} (MIN_QUERY_COUNT).`;
  else if (manifest.shapes >= max_shapes)
    reason = `${has}. The selection is full: it keeps the ${counted(max_shapes, "shape")} in most demand, and has none of this project's. To keep more, raise MAX_SHAPES.`;
  return { reason, has_requests: true };
}
