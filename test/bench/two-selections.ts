// A selection over the last DAYS, from the demand store and from the log itself, in a form that can be compared.
// Neither learns the forecast or writes to Redis, which is the same work for both.
import { match } from "node:assert";
import { readFileSync } from "node:fs";
import * as z from "zod";
import { epochSeconds } from "../../packages/runtime/time.ts";
import { readSettings } from "../../packages/settings/store.ts";
import { noEvidence } from "../../packages/warming/forecast/ttl/observation.ts";
import { connectIngesting } from "../../packages/warming/ingest/ingest.ts";
import { connectQueryLog, LOG_READ_SETTINGS, MAX_READ_SECONDS } from "../../packages/warming/ingest/query-log.ts";
import { lookbackStart } from "../../packages/warming/ingest/spans.ts";
import { chooseShapes } from "../../packages/warming/select/choose.ts";
import type { World } from "../support/world.ts";

/** It reads only the store. A variant's id is left out, since the baseline has others for dates that move. */
export async function selectFromStore(world: World) {
  const { store, log } = connectIngesting(world.host);
  const settings = await readSettings(world.db);
  const lookback = lookbackStart(settings.DAYS, world.time);
  const span: [number, number] = [lookback, epochSeconds(world.time)];
  const shapes = chooseShapes(store, { settings, span, lookback }, { sample: [], evidence: noEvidence(log.profile) });
  return Array.fromAsync(shapes, ({ project_id, shape_id, rank, demand, variants }) => ({
    project_id,
    shape_id,
    rank,
    demand,
    variants: variants.map(({ demand, query, dated_on, history }) => ({ demand, query, dated_on, history })),
  }));
}

/** As PostHog had it before its pull request 73493: one WHERE, and a hash of each request's SQL. */
export function withSqlText(statement: string) {
  const changed = statement
    .replace("WHERE query_kind", "AND query_kind")
    .replace("PREWHERE", "WHERE")
    .replace("cityHash64(query_id)", "cityHash64(query_id, normalizedQueryHash(log.query))")
    .replace(/FROM merge\(.*\)/, "$& AS log");
  match(changed, /normalizedQueryHash.*AS log\s+WHERE.*AND query_kind/s);
  return changed;
}

/** By the frozen statement in baseline/. */
export async function selectFromLog(world: World, change = (statement: string) => statement) {
  const { clickhouse, profile } = connectQueryLog(world.host.env);
  const settings = await readSettings(world.db);
  const file = profile.dates.length ? "selection-dates" : "selection";
  const rows = await clickhouse.rows(z.any(), {
    sql: change(readFileSync(new URL(`baseline/${file}.sql`, import.meta.url), "utf8")),
    params: {
      database: world.database,
      from: lookbackStart(settings.DAYS, world.time),
      now: epochSeconds(world.time),
      min_demand: settings.MIN_QUERY_COUNT,
      per_project: settings.MAX_SHAPES_PER_PROJECT,
      max_shapes: settings.MAX_SHAPES,
    },
    seconds: MAX_READ_SECONDS,
    settings: LOG_READ_SETTINGS,
  });
  return rows
    .filter(({ shape_id }) => shape_id)
    .map(({ project_id, shape_id, rank, demand, variants }) => ({
      project_id,
      shape_id,
      rank: Number(rank),
      demand: Number(demand),
      variants: variants.map(([demand, _lastAsked, _id, _isRecent, query, dated_on, asked, warmed, computed]) => ({
        demand: Number(demand),
        query,
        dated_on,
        history: { asked, warmed, computed },
      })),
    }));
}
