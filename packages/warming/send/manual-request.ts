// `forerunner warm --project`. Unlike the API, a command can reach the query log, so it first reads the latest rows.

import { configuredEndpoint } from "../application/request.ts";
import type { Ingesting } from "../ingest/ingest.ts";
import { ingestLatest } from "../ingest/ingest.ts";
import type { Preview } from "./listing.ts";
import { previewRequest } from "./plan-request.ts";
import type { WarmOptions } from "./requests.ts";
import { requestWarms } from "./requests.ts";
import type { WarmPlanner } from "./warm-planner.ts";

/** Gives the request's id. */
export async function requestProject(planner: WarmPlanner, project: string, options: WarmOptions): Promise<string> {
  // A mistake in WARM_URL or the profile would otherwise show only once the warmer has the request.
  configuredEndpoint(planner.host.env);
  await ingestLatest(planner);
  return requestWarms(planner, project, options);
}

export async function previewProject(ingesting: Ingesting, project: string, options: WarmOptions): Promise<Preview> {
  await ingestLatest(ingesting);
  return previewRequest(ingesting, project, options);
}
