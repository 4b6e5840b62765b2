// Puts the selection, the hours since it was made and our own last warms before the forecast.

import { messageOf } from "../../runtime/errors.ts";
import type { Host } from "../../runtime/host.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { epochSeconds, SECOND } from "../../runtime/time.ts";
import type { ProjectHistory } from "../demand/histories.ts";
import { readHistories } from "../demand/histories.ts";
import type { Reader } from "../demand/reader.ts";
import { SEAL_SECONDS } from "../demand/spans.ts";
import type { Model } from "../forecast/chance.ts";
import { forecastAt } from "../forecast/chance.ts";
import type { Judgement, KnownVariant } from "../forecast/due.ts";
import { judge, judgeAfterFlush, turnOf } from "../forecast/due.ts";
import { hourOf, joinHistories, joinTimes } from "../forecast/history.ts";
import { startOffset } from "../forecast/timing.ts";
import type { Manifest } from "../selection/pieces.ts";
import type { SelectedProject, Shape, Variant } from "../selection/shape.ts";
import type { WarmingSettings } from "../settings.ts";
import type { PassPlan } from "./passes.ts";
import type { LastWarm } from "./variants.ts";
import { readLastWarms } from "./variants.ts";

/** Requests and warms since the selection was made, which matter more than any others. */
export interface Recent {
  /** A whole hour. From here on, these replace the selection's histories. */
  from: number;
  /** Each project's history as JSON, which takes a fraction of the memory. */
  projects: Map<string, string>;
}

/** If the log cannot be read, the pass goes on with what the selection knew. */
export async function readRecent(
  host: Host,
  open: () => Promise<Reader>,
  manifest: Manifest,
  only?: string,
): Promise<Recent> {
  const from = hourOf(epochSeconds(new Date(manifest.read_at)) - SEAL_SECONDS) * 3600;
  const projects = new Map<string, string>();
  try {
    for await (const project of readHistories(await open(), from, host.now())) {
      if (project.project_id === (only ?? project.project_id))
        projects.set(project.project_id, JSON.stringify(project));
    }
    return { from, projects };
  } catch (error) {
    host.log("warn", "the hours since the selection could not be read; forecasting without them", {
      error: messageOf(error),
    });
    return { from: Infinity, projects: new Map() };
  }
}

export interface Known extends KnownVariant {
  shape: Shape;
  variant: Variant;
  last: LastWarm | undefined;
}

export interface KnownProject {
  project_id: string;
  asked: number[];
  variants: Known[];
}

export async function withAllKnown(
  db: Postgres,
  projects: SelectedProject[],
  { from, projects: recent }: Recent,
): Promise<KnownProject[]> {
  const lastWarmOf = await readLastWarms(
    db,
    projects.map(({ project_id }) => project_id),
  );
  return projects.map(({ project_id, asked, shapes }) => {
    const since: Partial<ProjectHistory> = JSON.parse(recent.get(project_id) ?? "{}");
    const histories = new Map(since.variants);
    const variants = shapes.flatMap((shape) =>
      shape.variants.map((variant, place): Known => {
        const last =
          lastWarmOf(project_id, variant.variant_id) ?? (place ? undefined : lastWarmOf(project_id, shape.shape_id));
        return {
          shape,
          variant,
          last,
          demand: variant.demand,
          is_top: place === 0,
          history: joinHistories(variant.history, from, histories.get(variant.variant_id)),
          last_warm: last && { fresh_until: Number(last.fresh_until) / SECOND, ms: last.ms ?? 0 },
        };
      }),
    );
    return { project_id, asked: joinTimes(asked, from, since.asked), variants };
  });
}

export interface Assessed extends Omit<Judgement, "reason"> {
  reason: Judgement["reason"] | "backed_off";
  project_id: string;
  known: Known;
}

/** Gives a way to judge each project's variants for a pass that is planned at `now`. */
export function assessor(
  model: Model,
  settings: WarmingSettings,
  kind: Pick<PassPlan, "scheduled" | "whole">,
  now: number,
): (project: KnownProject) => Assessed[] {
  const forecast = forecastAt(model, now);
  return ({ project_id, asked, variants }) => {
    const turn = turnOf(forecast, now, asked, startOffset(project_id), kind.scheduled);
    return variants.map((known) => {
      const judgement = kind.whole ? judgeAfterFlush(known, turn) : judge(known, turn, settings);
      const waits = judgement.reason === "due" && Number(known.last?.backed_off_until) > now * SECOND;
      return { ...judgement, reason: waits ? "backed_off" : judgement.reason, project_id, known };
    });
  };
}
