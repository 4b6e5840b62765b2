// One pass over the demand store gives the selection, what the forecast learns from, and what the log shows of the cache.
// No shape's rank is known until every project has been seen, so the candidates wait on disk.

import { inBatches } from "../../runtime/batches.ts";
import { openSpool } from "../../runtime/spool.ts";
import { SECOND } from "../../runtime/time.ts";
import type { SampledProject } from "../forecast/sample.ts";
import { sampledAmong, sampleProject, variantDraw } from "../forecast/sample.ts";
import type { Computed } from "../forecast/ttl/gaps.ts";
import type { Evidence } from "../forecast/ttl/observation.ts";
import { noteComputations, noteHits } from "../forecast/ttl/observation.ts";
import { readChanges } from "../ingest/changes.ts";
import { barredProjects } from "../ingest/deleted.ts";
import type { Entry, ProjectDemand, QueryDay } from "../ingest/demand.ts";
import { KIND, requestsIn } from "../ingest/demand.ts";
import { askedTimes, historyOf } from "../ingest/histories.ts";
import type { Span } from "../ingest/spans.ts";
import type { DemandStore } from "../ingest/store.ts";
import { readDemand, readTexts, storedProjects } from "../ingest/store.ts";
import { queryOf } from "../ingest/variants.ts";
import type { WarmingSettings } from "../settings.ts";
import type { Priority } from "./cut.ts";
import { candidatesOf, ranksOf } from "./cut.ts";
import type { DemandedVariant } from "./demanded.ts";
import { demandedVariants } from "./demanded.ts";
import type { ChosenShape, SelectedProject, Shape, Variant } from "./shape.ts";

/** The texts of this many shapes are fetched in one read. */
const SHAPES_A_FETCH = 1000;
/** The TTL is inferred from this many of a variant's computations: weeks of a person's misses, or days of hourly warms. */
const LATEST_COMPUTATIONS = 100;

/** What the pass finds besides the selection, in an even sample of the projects. */
export interface Sampled {
  sample: SampledProject[];
  evidence: Evidence;
}

export interface Choosing {
  settings: WarmingSettings;
  /** What is counted. It may reach back past `lookback`, which is when the last DAYS began. */
  span: Span;
  lookback: number;
}

interface CandidateVariant extends Omit<Variant, "query">, Pick<QueryDay, "text_id" | "dates"> {
  /** In a sampled project, what the variant shows of the cache within the lookback. */
  computed?: { requests: number; computations: Computed[] };
}

interface Candidate extends Omit<Shape, "rank" | "variants">, Priority {
  variants: CandidateVariant[];
}

interface CandidateProject {
  project_id: string;
  asked: number[];
  shapes: Candidate[];
}

function evidenceOf(entries: Entry[], lookback: number): CandidateVariant["computed"] {
  const requests = requestsIn(entries, lookback);
  const computations = entries
    .filter(({ kind, first }) => kind !== KIND.hit && first >= lookback)
    .slice(-LATEST_COMPUTATIONS)
    .map(({ kind, first, last, ms }): Computed => [kind === KIND.warm, first, last, ms]);
  return requests > 1 ? { requests, computations } : undefined;
}

function addToSample(
  { sample, evidence }: Sampled,
  asked: number[],
  variants: DemandedVariant[],
  lookback: number,
): void {
  const drawn = variants.map(({ variant_id, entries }) => ({ ...historyOf(entries), draw: variantDraw(variant_id) }));
  if (drawn.length) sample.push(sampleProject(asked, drawn));
  for (const { entries } of variants) {
    const hits = entries.filter(({ kind }) => kind === KIND.hit);
    noteHits(evidence, requestsIn(hits, lookback), requestsIn(entries, lookback));
  }
}

/** With `evidenceFrom`, each variant has its requests and computations from then on. */
function candidatesAmong(
  variants: DemandedVariant[],
  texts: ProjectDemand["texts"],
  settings: WarmingSettings,
  evidenceFrom?: number,
): Candidate[] {
  const withText = variants.filter(({ text_id }) => texts.has(text_id));
  return candidatesOf(withText, settings).map(({ kept, ...shape }) => ({
    ...shape,
    variants: kept.map(({ variant_id, demand, dated_on, text_id, dates, entries }) => ({
      variant_id,
      demand,
      dated_on,
      text_id,
      dates,
      history: historyOf(entries),
      computed: evidenceFrom === undefined ? undefined : evidenceOf(entries, evidenceFrom),
    })),
  }));
}

async function* findCandidates(
  store: DemandStore,
  { settings, span, lookback }: Choosing,
  sampled: Sampled,
): AsyncGenerator<CandidateProject> {
  const barred = await barredProjects(store.db, settings);
  const inSample = sampledAmong((await storedProjects(store, span)).filter((id) => !barred.has(id)));
  sampled.evidence.changesOf = await readChanges(store.db, [...inSample], new Date(span[1] * SECOND), lookback);
  for await (const project of readDemand(store, span)) {
    const { project_id, queries, texts } = project;
    if (barred.has(project_id)) continue;
    const [asked, variants] = [askedTimes(queries), demandedVariants(project, store.dates, lookback)];
    if (inSample.has(project_id)) addToSample(sampled, asked, variants, lookback);

    const shapes = candidatesAmong(variants, texts, settings, inSample.has(project_id) ? lookback : undefined);
    if (shapes.length) yield { project_id, asked, shapes };
  }
}

type Ranked = Omit<ChosenShape, "variants"> & Pick<Candidate, "variants">;

/** A variant whose text has gone since it was counted, as by a deletion, is left out. */
async function withQueries(store: DemandStore, shapes: Ranked[], evidence?: Evidence): Promise<ChosenShape[]> {
  const projects = new Set(shapes.map(({ project_id }) => project_id));
  const ids = shapes.flatMap(({ variants }) => variants.map(({ text_id }) => text_id));
  const texts = await readTexts(store, [...projects], ids);
  return shapes.flatMap((shape) => {
    const variants = shape.variants.flatMap(({ text_id, dates, computed, ...variant }) => {
      const query = queryOf({ text_id, dates }, texts);
      if (!query) return [];
      // This had to wait for the query, which decides the entry of the profile's `fresh` that it falls under.
      if (computed && evidence)
        noteComputations(
          evidence,
          shape.project_id,
          { ...variant, query, demand: computed.requests },
          computed.computations,
        );
      return { ...variant, query };
    });
    return variants.length ? { ...shape, variants } : [];
  });
}

/** The selection, project by project. It fills `sampled` as it goes. */
export async function* chooseShapes(
  store: DemandStore,
  choosing: Choosing,
  sampled: Sampled,
): AsyncGenerator<ChosenShape> {
  await using spool = await openSpool();
  const priorities: Priority[] = [];
  for await (const projects of inBatches(findCandidates(store, choosing, sampled), { count: 20 })) {
    for (const { demand, isRecent } of projects.flatMap(({ shapes }) => shapes)) priorities.push({ demand, isRecent });
    await spool.append(JSON.stringify(projects));
  }

  const ranks = ranksOf(priorities);
  async function* selected(): AsyncGenerator<Ranked> {
    let index = 0;
    for await (const text of spool.read()) {
      for (const { project_id, asked, shapes } of JSON.parse(text) as CandidateProject[]) {
        for (const { shape_id, place, demand, variants } of shapes) {
          const rank = ranks[index++] as number;
          if (rank <= choosing.settings.MAX_SHAPES)
            yield { project_id, project_asked: asked, shape_id, rank, place, demand, variants };
        }
      }
    }
  }
  for await (const shapes of inBatches(selected(), { count: SHAPES_A_FETCH }))
    yield* await withQueries(store, shapes, sampled.evidence);
}

/** One project's candidates, whether or not they would make the fleet's MAX_SHAPES. */
export async function chooseProject(store: DemandStore, choosing: Choosing, id: string): Promise<SelectedProject> {
  const { settings, span, lookback } = choosing;
  const [project] = await Array.fromAsync(readDemand(store, span, [id]));
  if (!project) return { project_id: id, asked: [], shapes: [] };
  const asked = askedTimes(project.queries);
  const candidates = candidatesAmong(demandedVariants(project, store.dates, lookback), project.texts, settings);
  const ranked = candidates.map((shape) => ({ ...shape, project_id: id, project_asked: asked, rank: shape.place }));
  return { project_id: id, asked, shapes: await withQueries(store, ranked) };
}
