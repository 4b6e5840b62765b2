import * as z from "zod";
import { InputError } from "../runtime/errors.ts";

export function parseNumber(option: string, text: string, allowed: z.ZodType<number>, range: string): number {
  const { data } = allowed.safeParse(text.trim() ? Number(text) : undefined);
  if (data === undefined) throw new InputError(`${option} must be ${range}, not "${text}".`);
  return data;
}

export const SCAN_COST = ["--scan-cost <USD>", "what one scan costs, in dollars"] as const;

export function parseScanCost(text: string | undefined): number | undefined {
  return text === undefined
    ? undefined
    : parseNumber("--scan-cost", text, z.number().min(0), "an amount in dollars, such as 0.40");
}
