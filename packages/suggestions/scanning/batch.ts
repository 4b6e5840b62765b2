import { Cron } from "croner";
import * as z from "zod";
import { describeIssues } from "../../runtime/errors.ts";
import { storableText } from "../../runtime/ids.ts";
import { isObject, parseExactly } from "../../runtime/json.ts";
import { MINUTE } from "../../runtime/time.ts";

const MAX_ITEMS = 5;
/** A batch of 1 MB can hold half a million items, and a reason for each would be many times its size. */
const MAX_JUDGED = 100;
const MAX_NOTES = 10_000;
export const MAX_BATCH_BYTES = 1_000_000;

const MIN_INTERVAL_MINUTES = 30;

/** An allowed schedule runs at most 48 times a day, so its first 100 runs show every gap, also across midnight. */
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

/** Text that is only shown. The item has been paid for, so text that does not fit is cut, and ends in "…". */
function displayText(max: number): z.ZodString {
  return z.string().overwrite((text) => {
    const characters = [...storable(text).trim()];
    return characters.length > max ? `${characters.slice(0, max - 1).join("")}…` : characters.join("");
  });
}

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

const MAX_DATA_BYTES = 20_000;

/** The agent's own fields. The object is checked and not copied, so that it stays just as it came. */
const data = z
  .unknown()
  .refine((value) => value === null || isObject(value), "must be a JSON object")
  .refine(
    (value) => Buffer.byteLength(JSON.stringify(value)) <= MAX_DATA_BYTES,
    `must be at most ${MAX_DATA_BYTES} bytes as JSON`,
  )
  .meta({ type: "object", description: "The agent's own fields, returned unchanged" });

export const item = z
  .object({
    kind: orElse(z.enum(["canonical", "custom"]), "canonical"),
    skill_name: skillName,
    title: displayText(80).min(1),
    why_here: displayText(5000).min(1),
    description: orElse(displayText(5000), ""),
    // Never cut, since half of its instructions would make another monitor.
    draft_body: orElse(textUpTo(20_000), ""),
    proposed_config: orElse(proposedConfig, {}),
    gap: orElse(z.boolean(), false),
    confidence: orElse(z.enum(["low", "medium", "high"]), "medium"),
    data: data.optional(),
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

/** `data` is stored as text, since jsonb would reorder its keys and refuse some of its strings. */
export function toStored({ data, ...rest }: Item): object {
  return data ? { ...rest, data: JSON.stringify(data) } : rest;
}

export function fromStored(stored: unknown): unknown {
  return isObject(stored) && typeof stored.data === "string" ? { ...stored, data: parseExactly(stored.data) } : stored;
}

/** A batch as a scanner gives it. Its items are judged one by one. */
export const offeredBatch = z.object({
  items: z.array(z.unknown()),
  notes: z.string().nullish(),
  cost_usd: z.unknown().optional().describe("What the scan cost, in dollars"),
});
type OfferedBatch = z.infer<typeof offeredBatch>;

/** An item that was not stored. `index` is its place in `items`, from 0. */
export const droppedItem = z.object({ index: z.int(), skill_name: z.string().nullable(), reason: z.string() });
export type DroppedItem = z.infer<typeof droppedItem>;

export function describeDropped({ index, skill_name, reason }: DroppedItem): string {
  return `items.${index}${skill_name ? ` (${skill_name})` : ""}: ${reason}`;
}

export function noValidItem(dropped: DroppedItem[]): string {
  return `no valid item in the batch; ${dropped.map(describeDropped).join("; ")}`;
}

interface Batch {
  items: Item[];
  notes: string;
  dropped: DroppedItem[];
  /** False if the built-in rules made it. */
  byAgent: boolean;
}

interface Failure {
  failure: string;
  /** `retry` if the agent may do better next time, and `silence` if it gave no answer and may still be at work. */
  kind?: "retry" | "silence";
  dropped?: DroppedItem[];
}

export type ScanResult = (Batch | Failure) & { cost_usd?: number | "malformed" };

/** Decimal types are often written as text. */
const amount = z.union([z.number(), z.string().trim().min(1).transform(Number)]).pipe(z.number().min(0).max(1_000_000));

/** Reads the cost from any answer, since a scan that fails has been paid for too. */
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
    return { failure: `the agent reported: ${storable(text.slice(0, MAX_ERROR))}` };
  }
  return data && judgeBatch(data, { byAgent: true });
}

export function whyNoBatch(answer: unknown): string {
  return describeIssues(offeredBatch.safeParse(answer).error as z.ZodError);
}

function storable(text: string): string {
  return text.toWellFormed().replaceAll("\0", "");
}

/** Keeps the first five valid items, and says why it dropped each other. An empty batch is a success; an all-invalid one is not. */
export function judgeBatch({ items, notes }: OfferedBatch, { byAgent = false } = {}): ScanResult {
  const kept = new Map<string, Item>();
  const dropped: DroppedItem[] = [];
  for (const [index, offered] of items.slice(0, MAX_JUDGED).entries()) {
    const { data, error } = item.safeParse(offered);
    const skill_name = skillName.safeParse(Object(offered).skill_name).data ?? null;
    const drop = (reason: string): number => dropped.push({ index, skill_name, reason });
    if (error) drop(describeIssues(error));
    else if (kept.has(data.skill_name)) drop("an earlier item has the same skill_name");
    else if (kept.size === MAX_ITEMS) drop(`a batch keeps ${MAX_ITEMS} items at most`);
    else kept.set(data.skill_name, data);
  }
  if (items.length > MAX_JUDGED) {
    const reason = `only the first ${MAX_JUDGED} of the batch's ${items.length} items were read`;
    dropped.push({ index: MAX_JUDGED, skill_name: null, reason });
  }
  if (dropped.length && !kept.size) return { failure: noValidItem(dropped.slice(0, 1)), dropped };
  return { items: [...kept.values()], notes: storable((notes ?? "").slice(0, MAX_NOTES)), dropped, byAgent };
}
