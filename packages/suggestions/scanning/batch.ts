import { Cron } from "croner";
import * as z from "zod";
import { describeIssues } from "../../runtime/errors.ts";
import { storableText } from "../../runtime/ids.ts";
import { isObject } from "../../runtime/json.ts";
import { MINUTE } from "../../runtime/time.ts";

const MAX_ITEMS = 5;
const MAX_NOTES = 10_000;
export const MAX_BATCH_BYTES = 1_000_000;

const MIN_INTERVAL_MINUTES = 30;

/** A day holds 48 runs at most, so 100 of them show every gap, also across midnight. */
function runsSeldomEnough(cron: string): boolean {
  try {
    const runs = new Cron(cron, { mode: "5-part", utcOffset: 0 }).nextRuns(100, new Date(0)).map(Number);
    const gaps = runs.slice(1).map((run, index) => run - (runs[index] ?? 0));
    return !cron.includes(":") && gaps.length > 0 && Math.min(...gaps) >= MIN_INTERVAL_MINUTES * MINUTE;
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
  run_cron_schedule: storableText
    .max(100)
    .transform((text) => text.trim() || null)
    .nullish(),
  run_interval_minutes: z.int().min(MIN_INTERVAL_MINUTES).max(43_200).nullish(),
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
  })
  .refine(({ proposed_config: { run_cron_schedule: cron } }) => !cron || runsSeldomEnough(cron), {
    path: ["proposed_config", "run_cron_schedule"],
    message: `must be a five-field cron expression that runs, and at most every ${MIN_INTERVAL_MINUTES} minutes`,
  });
export type Item = z.infer<typeof item>;

/** A batch as a scanner gives it. Its items are judged one by one. */
export const offeredBatch = z.object({
  items: z.array(z.unknown()),
  notes: z.string().nullish(),
  cost_usd: z.unknown().optional().describe("What the scan cost, in dollars"),
});
type OfferedBatch = z.infer<typeof offeredBatch>;

interface Failure {
  failure: string;
  /** `retry` if the agent may do better next time, and `silence` if it gave no answer and may still be at work. */
  kind?: "retry" | "silence";
}

export type ScanResult = ({ items: Item[]; notes: string } | Failure) & { cost_usd?: number | "malformed" };

/** Decimal types are often written as text. */
const amount = z.union([z.number(), z.string().trim().min(1).transform(Number)]).pipe(z.number().min(0).max(1_000_000));

/** Of any answer, since a scan that fails has been paid for too. */
export function costIn(answer: unknown): ScanResult["cost_usd"] {
  const given = isObject(answer) ? answer.cost_usd : undefined;
  return given === undefined || given === null ? undefined : (amount.safeParse(given).data ?? "malformed");
}

const MAX_ERROR = 500;

/** A batch, or word that the scan failed. Undefined if the answer is neither. */
export function judgeAnswer(answer: unknown): ScanResult | undefined {
  const { data } = offeredBatch.safeParse(answer);
  const error = isObject(answer) ? answer.error : undefined;
  // An agent may send an empty list beside its error.
  if (error && !data?.items.length) {
    const text = typeof error === "string" ? error : JSON.stringify(error);
    return { failure: `the agent reported: ${storable(text, MAX_ERROR)}` };
  }
  return data && judgeBatch(data);
}

export function whyNoBatch(answer: unknown): string {
  return describeIssues(offeredBatch.safeParse(answer).error as z.ZodError);
}

function storable(text: string, length: number): string {
  return text.slice(0, length).toWellFormed().replaceAll("\0", "");
}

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
  return { items: [...kept.values()], notes: storable(notes ?? "", MAX_NOTES) };
}
