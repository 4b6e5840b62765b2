// The selection's limits, and what they cover, with no engine.
import { expect, test } from "vitest";
import { START } from "../../../test/support/clock.ts";
import { range } from "../../../test/support/random.ts";
import { KIND } from "../ingest/demand.ts";
import { fixWarmingSettings } from "../settings.ts";
import { measureCoverage } from "./coverage.ts";
import { candidatesOf } from "./cut.ts";

const DEFAULTS = fixWarmingSettings({}).settings;
const first = START.getTime() / 1000 - 3600;
const variant = (shape_id: string, variant_id: string, count: number) => ({
  shape_id,
  variant_id,
  entries: [{ kind: KIND.computed, first, last: first, count, ms: 0 }],
  demand: count,
  isRecent: true,
  lastAsked: first,
});
const shapes = (...counts: number[]) => counts.map((count, n) => variant(`${n}`, `${n}`, count));
const variants = (...counts: number[]) => counts.map((count, n) => variant("a", `${n}`, count));

test("the floor, the limit per project and the cut apply in that order", async () => {
  const settings = { ...DEFAULTS, MAX_SHAPES_PER_PROJECT: 2, MAX_SHAPES: 4 };
  const coverage = await measureCoverage([shapes(9, 8, 7), shapes(4, 3), shapes(2), shapes(1)], settings, START);
  expect(coverage.by_max_shapes).toEqual([
    { max_shapes: 4, projects: 2, shapes: 4, demand_share: 24 / 34 },
    { max_shapes: 10, projects: 3, shapes: 5, demand_share: 26 / 34 },
  ]);
  expect(coverage.left_out).toEqual([
    { reason: "below_min_demand", projects: 1, shapes: 1, demand_share: 1 / 34 },
    { reason: "over_project_limit", projects: 0, shapes: 1, demand_share: 7 / 34 },
    { reason: "below_cut", projects: 1, shapes: 1, demand_share: 2 / 34 },
  ]);
});

test("a shape keeps its variants that met the minimum, five at most, and coverage counts only those", async () => {
  const projects = [variants(...range(10).fill(10)), variants(3, 2, 1), variants(1, 1)];
  expect(projects.map((own) => candidatesOf(own, DEFAULTS)[0].kept.map(({ demand }) => demand))).toEqual([
    [10, 10, 10, 10, 10],
    [3, 2],
    [1],
  ]);
  const coverage = await measureCoverage(projects, DEFAULTS, START);
  expect(coverage.by_max_shapes.at(-1).demand_share).toBe(56 / 108);
  expect(coverage.rare_variants_share).toBe(52 / 108);
});
