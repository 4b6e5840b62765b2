// What the plan is told: the selection, the requests since it was made, and our own last warms.

import { epochSeconds, HOUR_SECONDS } from "../../runtime/time.ts";
import type { LastWarm } from "../forecast/due.ts";
import { hasFailed } from "../forecast/due.ts";
import type { VariantHistory } from "../forecast/history.ts";
import { hourOf, joinHistories, joinTimes } from "../forecast/history.ts";
import type { Ttls } from "../forecast/ttl/ttls.ts";
import { ttlOf } from "../forecast/ttl/ttls.ts";
import { readChanges } from "../ingest/changes.ts";
import { askedTimes, historyOf } from "../ingest/histories.ts";
import { SEAL_SECONDS } from "../ingest/slices.ts";
import type { Span } from "../ingest/spans.ts";
import type { DemandStore } from "../ingest/store.ts";
import { readDemand } from "../ingest/store.ts";
import { possibleVariantsOf } from "../ingest/variants.ts";
import type { SelectedProject } from "../select/shape.ts";
import type { KnownProject } from "./plan.ts";
import { readLastWarms } from "./variants.ts";

interface Sources {
  store: DemandStore;
  ttls: Ttls;
  /** The projects' histories go up to here. */
  readAt: Date;
  now: Date;
  /** Treats every earlier result as out of date, even if no change is stored, as in a forced dry run. */
  hasChanged?: boolean;
}

/** A project's requests and warms since the selection was made, which matter more than any others. */
interface Recent {
  asked: number[];
  /** Of the selected variants, by their ids. */
  histories: Map<string, VariantHistory>;
}

async function readRecent(store: DemandStore, span: Span, projects: SelectedProject[]): Promise<Map<string, Recent>> {
  const ids = projects.map(({ project_id }) => project_id);
  const shapes = projects.flatMap((project) => project.shapes);
  const selected = new Set(shapes.flatMap(({ variants }) => variants.map(({ variant_id }) => variant_id)));
  const recent = new Map<string, Recent>();
  for await (const project of readDemand(store, span, ids)) {
    const variants = [...possibleVariantsOf(project, store.dates)].filter(([id]) => selected.has(id));
    const histories = new Map(variants.map(([id, { entries }]) => [id, historyOf(entries)]));
    recent.set(project.project_id, { asked: askedTimes(project.queries), histories });
  }
  return recent;
}

export async function withAllKnown(sources: Sources, projects: SelectedProject[]): Promise<KnownProject[]> {
  const { store, ttls, readAt, now, hasChanged } = sources;
  // From this whole hour on, the store replaces what the selection knew.
  const from = hourOf(epochSeconds(readAt) - SEAL_SECONDS) * HOUR_SECONDS;
  const recent = await readRecent(store, [from, epochSeconds(now)], projects);
  const ids = projects.map(({ project_id }) => project_id);
  const lastWarms = await readLastWarms(store.db, ids, now);
  const changesOf = await readChanges(store.db, ids, now);
  return projects.map(({ project_id, asked, shapes }) => {
    const changes = hasChanged ? [Infinity] : changesOf(project_id);
    const [since, ofProject] = [recent.get(project_id), lastWarms.get(project_id)];
    const variants = shapes.flatMap((shape) =>
      shape.variants.map(({ variant_id, demand, query, dated_on, history }, place) => {
        const { life_seconds, entry } = ttlOf(ttls, project_id, query);
        return {
          variant_id,
          demand,
          is_top: place === 0,
          history: joinHistories(history, from, since?.histories.get(variant_id)),
          ttl: life_seconds,
          moves: dated_on > 0,
          clock: entry.clock,
          changes,
          last_warm: ofProject?.get(variant_id),
        };
      }),
    );
    const failed_at = failedAt([...(ofProject?.values() ?? [])]);
    return { project_id, asked: joinTimes(asked, from, since?.asked), variants, failed_at };
  });
}

/** When the last pass that tried a project was planned, if none of the project's warms in it succeeded. */
function failedAt(lastWarms: LastWarm[]): number | undefined {
  const latest = lastWarms.reduce((time, { planned_at }) => Math.max(time, planned_at), 0);
  const ofLastPass = lastWarms.filter(({ planned_at }) => planned_at === latest);
  return ofLastPass.length && ofLastPass.every(hasFailed) ? latest : undefined;
}
