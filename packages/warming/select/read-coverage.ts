// The command `coverage`: from the store on a stage, and from the log for a what-if.

import { epochSeconds } from "../../runtime/time.ts";
import { byProject } from "../ingest/answer.ts";
import { barredProjects } from "../ingest/deleted.ts";
import type { ProjectDemand } from "../ingest/demand.ts";
import type { Ingesting } from "../ingest/ingest.ts";
import { catchUp, readLog } from "../ingest/ingest.ts";
import type { Reader } from "../ingest/reader.ts";
import { readDemand } from "../ingest/store.ts";
import { variantsOf } from "../ingest/variants.ts";
import type { WarmingSettings } from "../settings.ts";
import type { Coverage, CoveredProject } from "./coverage.ts";
import { coverageStart, measureCoverage } from "./coverage.ts";

async function* withVariants(
  projects: AsyncIterable<ProjectDemand>,
  dates: string[],
  barred: Set<string>,
): AsyncGenerator<CoveredProject> {
  for await (const project of projects) if (!barred.has(project.project_id)) yield variantsOf(project, dates);
}

export function coverageOfLog(reader: Reader, settings: WarmingSettings, now: Date): Promise<Coverage> {
  const projects = byProject(readLog(reader, [[coverageStart(settings, now), epochSeconds(now)]]));
  return measureCoverage(withVariants(projects, reader.profile.dates, new Set(reader.barred)), settings, now);
}

export async function coverageOfStore(
  ingesting: Ingesting,
  settings: WarmingSettings,
  progress: (text: string) => void,
): Promise<Coverage> {
  const { host, store } = ingesting;
  const now = host.now();
  const from = coverageStart(settings, now);
  await catchUp(ingesting, { from, lateSeconds: Infinity, remainingMs: () => Infinity, progress });
  const projects = readDemand(store, [from, epochSeconds(now)]);
  return measureCoverage(withVariants(projects, store.dates, await barredProjects(store.db, settings)), settings, now);
}
