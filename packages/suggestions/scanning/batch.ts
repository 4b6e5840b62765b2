import { Cron } from "croner";
import * as z from "zod";
import { describeIssues } from "../../runtime/errors.ts";
import { storableText } from "../../runtime/ids.ts";

const MAX_ITEMS = 5;
const MAX_NOTES = 10_000;
export const MAX_BATCH_BYTES = 1_000_000;

function isCron(text: string): boolean {
  try {
    return !text.includes(":") && Boolean(new Cron(text, { mode: "5-part" }));
  } catch {
    return false;
  }
}

const textUpTo = (max: number): z.ZodString =>
  storableText.refine((text) => [...text].length <= max, `must be at most ${max} characters`);
/** An absent value may be written as null. */
const orElse = <Value>(schema: z.ZodType<Value>, fallback: Value): z.ZodType<Value> =>
  schema.nullish().transform((value) => value ?? fallback);

export const skillName = z
  .string()
  .max(100)
  .regex(/^[a-z0-9]+([-_][a-z0-9]+)*$/, "must be a slug, such as checkout-errors");

const proposedConfig = z.object({
  run_cron_schedule: storableText.max(100).refine(isCron, "must be a five-field cron expression").nullish(),
  run_interval_minutes: z.int().min(30).max(43_200).nullish(),
  emit: z.boolean().nullish(),
});

export const item = z
  .object({
    kind: z.enum(["canonical", "custom"]),
    skill_name: skillName,
    title: textUpTo(80).trim().min(1),
    why_here: textUpTo(5000).trim().min(1),
    description: orElse(textUpTo(5000), ""),
    draft_body: orElse(textUpTo(20_000), ""),
    proposed_config: orElse(proposedConfig, {}),
    gap: orElse(z.boolean(), false),
    confidence: orElse(z.enum(["low", "medium", "high"]), "medium"),
  })
  .refine(({ kind, draft_body }) => kind !== "custom" || draft_body.trim(), {
    path: ["draft_body"],
    message: "is needed for a custom item",
  });
export type Item = z.infer<typeof item>;

/** A batch as a scanner gives it. Its items are judged one by one. */
export const offeredBatch = z.object({ items: z.array(z.unknown()), notes: z.string().nullish() });
export type OfferedBatch = z.infer<typeof offeredBatch>;

export type ScanResult = { items: Item[]; notes: string } | { failure: string };

/** Drops invalid and repeated items, and keeps the first five. An empty batch is a success; an all-invalid one is not. */
export function judgeBatch({ items, notes }: OfferedBatch): ScanResult {
  const kept = new Map<string, Item>();
  let problem: z.ZodError | undefined;
  for (const offered of items) {
    const { data, error } = item.safeParse(offered);
    problem ??= error;
    if (data && !kept.has(data.skill_name)) kept.set(data.skill_name, data);
    if (kept.size === MAX_ITEMS) break;
  }
  if (problem && !kept.size) return { failure: `no valid item in the batch; items.0: ${describeIssues(problem)}` };
  return { items: [...kept.values()], notes: (notes ?? "").slice(0, MAX_NOTES).toWellFormed().replaceAll("\0", "") };
}
