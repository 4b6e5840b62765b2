// What the plan is told: the selection, the requests since it was made, and our own last warms.

import { messageOf } from "../../runtime/errors.ts";
import type { Host } from "../../runtime/host.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { epochSeconds, HOUR_SECONDS } from "../../runtime/time.ts";
import type { LastWarm } from "../forecast/due.ts";
import { hasFailed } from "../forecast/due.ts";
import { hourOf, joinHistories, joinTimes } from "../forecast/history.ts";
import type { Fleet } from "../forecast/holdout.ts";
import type { Lives } from "../forecast/ttl/lives.ts";
import { lifeOf } from "../forecast/ttl/lives.ts";
import type { ProjectHistory } from "../ingest/histories.ts";
import { readHistories } from "../ingest/histories.ts";
import type { Reader } from "../ingest/reader.ts";
import { SEAL_SECONDS } from "../ingest/spans.ts";
import type { Manifest } from "../select/pieces.ts";
import type { SelectedProject } from "../select/shape.ts";
import type { KnownProject } from "./plan.ts";
import { readLastWarms } from "./variants.ts";

/** Requests and warms since the selection was made, which matter more than any others. */
export interface Recent {
  /** A whole hour. From here on, these replace the selection's histories. Infinity if the log could not be read. */
  from: number;
  /** Each project's history as JSON, which takes a fraction of the memory. */
  projects: Map<string, string>;
}

/** If the log cannot be read, the pass goes on with what the selection knew. */
export async function readRecent(host: Host, open: () => Promise<Reader>, manifest: Manifest): Promise<Recent> {
  const from = hourOf(epochSeconds(new Date(manifest.read_at)) - SEAL_SECONDS) * HOUR_SECONDS;
  const projects = new Map<string, string>();
  try {
    for await (const project of readHistories(await open(), from, host.now()))
      projects.set(project.project_id, JSON.stringify(project));
    return { from, projects };
  } catch (error) {
    host.log("warn", "the hours since the selection could not be read; forecasting without them", {
      error: messageOf(error),
    });
    return { from: Infinity, projects: new Map() };
  }
}

export interface Sources {
  host: Host;
  db: Postgres;
  lives: Lives;
  recent: Recent;
}

export async function withAllKnown(sources: Sources, projects: SelectedProject[]): Promise<KnownProject[]> {
  const { host, db, lives, recent } = sources;
  const ids = projects.map(({ project_id }) => project_id);
  const lastWarms = await readLastWarms(db, ids, host.now());
  return projects.map(({ project_id, asked, shapes }) => {
    const since: Partial<ProjectHistory> = JSON.parse(recent.projects.get(project_id) ?? "{}");
    const histories = new Map(since.variants);
    const ofProject = lastWarms.get(project_id);
    const variants = shapes.flatMap((shape) =>
      shape.variants.map(({ variant_id, demand, query, dated_on, history }, place) => {
        const { life_seconds, entry } = lifeOf(lives, project_id, query);
        return {
          variant_id,
          demand,
          is_top: place === 0,
          history: joinHistories(history, recent.from, histories.get(variant_id)),
          life: life_seconds,
          moves: dated_on > 0,
          clock: entry.clock,
          last_warm: ofProject?.get(variant_id),
        };
      }),
    );
    const failed_at = failedAt([...(ofProject?.values() ?? [])]);
    return { project_id, asked: joinTimes(asked, recent.from, since.asked), variants, failed_at };
  });
}

/** When the last pass that tried a project was planned, if none of the project's warms in it succeeded. */
function failedAt(lastWarms: LastWarm[]): number | undefined {
  const latest = lastWarms.reduce((time, { planned_at }) => Math.max(time, planned_at), 0);
  const ofLastPass = lastWarms.filter(({ planned_at }) => planned_at === latest);
  return ofLastPass.length && ofLastPass.every(hasFailed) ? latest : undefined;
}

export function fleetOf({ projects, model }: Manifest, { usual }: Lives): Fleet {
  return { projects, hitsSeen: model.hits_seen, life: usual.life_seconds };
}
