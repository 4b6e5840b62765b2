// What the forecast learns from. A stage and a replay both take their sample here.

import { stableFraction } from "../../runtime/hash.ts";
import type { VariantHistory } from "./history.ts";

const SAMPLED_PROJECTS = 500;
/** A project's sample holds about this many of its variants. */
const SAMPLED_VARIANTS = 400;
/** No project weighs more than this many typical ones. */
const MOST_PROJECTS_WEIGHT = 3;

type Times = Pick<VariantHistory, "asked" | "warmed">;

/** `draw` is a number in [0, 1) that is fixed for the variant, and spread evenly. */
type DrawnVariant = Times & { draw: number };

export interface SampledProject {
  asked: number[];
  /** Selected or not. In two weeks a weekly visitor comes back only once, to a variant that until then had one request. */
  variants: (Times & { weight: number })[];
}

/** The projects to learn from. The same ones are taken for as long as they have requests. */
export function sampledAmong(projects: string[]): Set<string> {
  const drawn = projects.map((id) => ({ id, draw: stableFraction(id) })).sort((a, b) => a.draw - b.draw);
  return new Set(drawn.slice(0, SAMPLED_PROJECTS).map(({ id }) => id));
}

/** A variant's id is a 64-bit hash, so its remainder is spread evenly. */
export function variantDraw(id: string): number {
  return Number(BigInt(id) % 1_000_003n) / 1_000_003;
}

/** A variant that was asked for more often is likelier to be taken. One that is taken stands for those left out. */
export function sampleProject(asked: number[], variants: DrawnVariant[]): SampledProject {
  const allTimes = variants.reduce((sum, variant) => sum + variant.asked.length, 0);
  const chanceOf = (variant: DrawnVariant): number => Math.min((SAMPLED_VARIANTS * variant.asked.length) / allTimes, 1);
  return {
    asked,
    variants: variants
      .filter((variant) => variant.draw < chanceOf(variant))
      .map((variant) => ({ asked: variant.asked, warmed: variant.warmed, weight: 1 / chanceOf(variant) })),
  };
}

/** Scales down the largest projects, or one tenant's thousands of one-off queries would lower everyone's chances. */
export function withFairWeights(sample: SampledProject[]): SampledProject[] {
  const weightOf = ({ variants }: SampledProject): number => variants.reduce((sum, { weight }) => sum + weight, 0);
  const typical = sample.map(weightOf).sort((a, b) => a - b)[Math.floor((sample.length - 1) / 2)] ?? 0;
  return sample.map((project) => {
    const scale = (MOST_PROJECTS_WEIGHT * typical) / weightOf(project);
    if (scale >= 1) return project;
    return { ...project, variants: project.variants.map((one) => ({ ...one, weight: one.weight * scale })) };
  });
}
