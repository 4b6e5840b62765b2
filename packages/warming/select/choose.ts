// The one read that gives the selection, what the forecast learns from, and what the log shows of the cache.

import * as z from "zod";
import { inBatches } from "../../runtime/batches.ts";
import { tupleFields } from "../../runtime/clickhouse.ts";
import { wholeNumber } from "../../runtime/json.ts";
import { openSpool } from "../../runtime/spool.ts";
import { times } from "../forecast/history.ts";
import type { DrawnVariant, SampledProject } from "../forecast/sample.ts";
import { CONSIDERED_VARIANTS, SAMPLED_PROJECTS, sampleProject } from "../forecast/sample.ts";
import type { Computed } from "../forecast/ttl/gaps.ts";
import type { Signs } from "../forecast/ttl/observation.ts";
import { noteComputations, noteHits } from "../forecast/ttl/observation.ts";
import { fetchTexts, SHAPE_ID, variantsSince } from "../ingest/counts.ts";
import { PROJECT_DRAW, VARIANT_DRAW } from "../ingest/draws.ts";
import { streamWhole } from "../ingest/end-mark.ts";
import { ENTRY, KIND } from "../ingest/entries.ts";
import { computationsSince, HISTORY, historyColumns, projectTimes } from "../ingest/histories.ts";
import type { Reader } from "../ingest/reader.ts";
import { lookbackStart } from "../ingest/spans.ts";
import type { WarmingSettings } from "../settings.ts";
import { BY_DEMAND, cutParams, keptVariants, withFate } from "./cut.ts";
import type { Memory } from "./pieces.ts";
import type { ChosenShape } from "./shape.ts";

const SHAPES_A_FETCH = 1000;

/** What the read finds besides the selection, in an even sample of the projects. */
export interface Sampled {
  sample: SampledProject[];
  signs: Signs;
}

const computations = z.array(z.tuple([z.boolean(), z.int(), z.int(), z.int()]));

/** A variant of a selected shape, from the tuple `ofShape`. Two of its fields serve only to sort the variants. */
const keptVariant = z
  .tuple([wholeNumber, z.int(), z.string(), z.int(), z.string(), z.int(), ...historyColumns])
  .transform(([demand, _lastAsked, variant_id, _isRecent, query, dated_on, asked, warmed, computed]) => ({
    variant_id,
    demand,
    query,
    dated_on,
    history: { asked, warmed, computed },
  }));

/** A variant in the forecast's sample, from the tuple `ofSample`. `hits`, `requests` and `computed` are within the lookback. */
const sampledVariant = z
  .tuple([z.unknown(), z.string(), z.number(), times, times, wholeNumber, wholeNumber, computations])
  .transform(([_sortKey, id, draw, asked, warmed, hits, requests, computed]) => ({
    id,
    draw,
    asked,
    warmed,
    hits,
    requests,
    computed,
  }));

const row = z.object({
  project_id: z.string(),
  /** Empty on a project's own row, which comes before its shapes. */
  shape_id: z.string(),
  rank: wholeNumber,
  place: wholeNumber,
  demand: wholeNumber,
  variants: z.array(keptVariant),
  project_asked: times,
  sample: z.array(sampledVariant),
});

type Row = z.infer<typeof row>;

const ONE = tupleFields("one", ["requests", "lastAsked", "id", "isRecent"]);

/**
 * Gives two sorts of row: one for each selected shape, and one for each project, with what the forecast learns from.
 * Each variant goes into both, so that the log is passed over only once. The time that ClickHouse takes to plan this
 * grows quickly with its depth, so it has no subquery that it can do without.
 *
 * `variants` may reach back past `lookback`. What was neither asked for nor warmed since then is only remembered: it goes
 * after all else, and says nothing of the cache.
 */
function selectionSql(variants: string, lookback: number): string {
  const ofShape =
    "(requests, asked[-1], toString(variant_id), is_recent, query, toUInt32(dated_on), asked, warmed, computed)";
  const ofSample = `(variant_id, toString(variant_id), ${VARIANT_DRAW}, asked, warmed, recent_hits, recent_requests, computations)`;
  const mostRequestedFirst = `arrayReverseSort(one -> (${ONE.isRecent}, ${ONE.requests}, ${ONE.lastAsked}, ${ONE.id}), groupArrayIf(${ofShape}, is_shape))`;
  const isInLookback = `${ENTRY.first} >= ${lookback}`;
  const grouped = `
    SELECT is_shape, project_id, if(is_shape, ${SHAPE_ID}, '') AS shape_id,
      -- A project's row is given the minimum demand, so that no limit drops it. It is ranked by its draw.
      if(is_shape, sum(requests), {min_demand:UInt32}) AS demand, if(is_shape, max(is_recent), ${PROJECT_DRAW}) AS priority,
      ${keptVariants(mostRequestedFirst)} AS variants,
      ${projectTimes("if(is_shape, [], asked)")} AS project_asked,
      arraySlice(arraySort(groupArrayIf(${ofSample}, NOT is_shape)), 1, ${CONSIDERED_VARIANTS}) AS considered
    FROM (
      SELECT project_id, shape_hash, variant_id, query, dated_on, requests, ${HISTORY}, ${computationsSince(lookback)} AS computations,
        arrayExists(entry -> ${isInLookback}, entries) AS is_recent,
        arraySum(entry -> if(${isInLookback}, ${ENTRY.count}, 0), by_users) AS recent_requests,
        arraySum(entry -> if(${isInLookback} AND ${ENTRY.kind} = ${KIND.hit}, ${ENTRY.count}, 0), entries) AS recent_hits
      FROM (${variants}) WHERE requests > 0
    )
    ARRAY JOIN [0, 1] AS is_shape
    GROUP BY is_shape, project_id, shape_id
    HAVING demand >= {min_demand:UInt32}`;
  return `
    SELECT project_id, shape_id, rank, place_in_project AS place, demand, variants, project_asked,
      if(rank <= ${SAMPLED_PROJECTS}, considered, []) AS sample
    FROM (${withFate(grouped, "is_shape", `priority DESC, ${BY_DEMAND}`)}) WHERE fate = 'selected' OR NOT is_shape`;
}

/** Takes in the whole answer before it gives a row. ClickHouse drops a connection that is not read for 30 seconds. */
async function* byWayOfDisk(rows: AsyncIterable<Row>): AsyncGenerator<Row> {
  await using spool = await openSpool();
  for await (const batch of inBatches(rows, { count: 100 })) await spool.append(JSON.stringify(batch));
  for await (const text of spool.read()) yield* JSON.parse(text) as Row[];
}

export interface Choosing {
  settings: WarmingSettings;
  memory: Memory | null;
  now: Date;
  /** The longest that the read may take. */
  seconds: number;
}

/** Of a variant in the sample, within the lookback. */
interface Computations {
  requests: number;
  computed: Computed[];
}

/** The selection, project by project. It fills `sampled` as it goes, and throws unless the whole of it arrived. */
export async function* chooseShapes(
  reader: Reader,
  { settings, memory, now, seconds }: Choosing,
  sampled: Sampled,
): AsyncGenerator<ChosenShape> {
  const lookback = lookbackStart(settings.DAYS, now);
  const from = memory ? lookbackStart(memory.days, now) : lookback;
  const variants = await variantsSince(reader, from, now, { logFrom: memory?.held_back ? lookback : from });
  const answer = streamWhole(reader.clickhouse, row, {
    name: "selection",
    sql: selectionSql(variants, lookback),
    empty: "'', 0, 0, 0, [], [], []",
    orderBy: ["project_id", "shape_id != ''", "rank"],
    params: cutParams(settings),
    seconds,
  });
  // The rollup's variants come without their texts, and the answer must not be left waiting while those are fetched.
  const rows = reader.stored === "usable" ? byWayOfDisk(answer) : answer;
  for await (const batch of inBatches(shapesAmong(rows, sampled), { count: SHAPES_A_FETCH })) {
    const lacking = batch.flatMap(({ shape }) => shape.variants.filter(({ query }) => !query));
    const texts = await fetchTexts(
      reader,
      lacking.map(({ variant_id }) => variant_id),
      batch[0]?.shape.project_id ?? "",
      batch.at(-1)?.shape.project_id ?? "",
    );
    for (const variant of lacking) variant.query = texts.get(variant.variant_id) ?? "";

    // The computations are noted only now, since it takes a variant's text to tell which entry of the profile's `fresh` it falls under.
    for (const { shape, computationsOf } of batch) {
      for (const variant of shape.variants) {
        const found = computationsOf.get(variant.variant_id);
        if (found)
          noteComputations(sampled.signs, shape.project_id, { ...variant, demand: found.requests }, found.computed);
      }
      yield shape;
    }
  }
}

/** Each shape comes with the computations of its project's variants, by their ids, if the project is in the sample. */
async function* shapesAmong(
  rows: AsyncIterable<Row>,
  { sample, signs }: Sampled,
): AsyncGenerator<{ shape: ChosenShape; computationsOf: Map<string, Computations> }> {
  let project_asked: number[] = [];
  let computationsOf = new Map<string, Computations>();
  for await (const { project_id, shape_id, rank, place, demand, variants, ...found } of rows) {
    if (shape_id) {
      yield { shape: { project_id, project_asked, shape_id, rank, place, demand, variants }, computationsOf };
      continue;
    }
    project_asked = found.project_asked;
    computationsOf = new Map();
    const drawn: DrawnVariant[] = [];
    for (const { id, draw, asked, warmed, hits, requests, computed } of found.sample) {
      drawn.push({ draw, asked, warmed });
      noteHits(signs, hits, requests);
      if (requests > 1) computationsOf.set(id, { requests, computed });
    }
    if (drawn.length) sample.push(sampleProject(project_asked, drawn));
  }
}
