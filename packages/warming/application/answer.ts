// What the application's answer to a warm means.

import { jsonOrUndefined } from "../../runtime/json.ts";
import { DAY, SECOND } from "../../runtime/time.ts";
import { meetsAll, valueAt } from "./paths.ts";
import type { WarmProfile } from "./profile.ts";

export type Answer =
  /** `expires` is when the application says that the result goes stale. */
  | { kind: "warmed" | "already_fresh"; expires?: Date }
  | { kind: "failed" | "unreachable" | "unauthorized" | "forbidden" | "not_found"; problem: string }
  | { kind: "rate_limited" | "unavailable"; problem: string; waitMs: number | undefined };

/** No notice of failure is this long, so a longer answer is a result, and is not kept. */
const MAX_KEPT_BYTES = 4_000_000;
const REFUSALS = { 401: "unauthorized", 403: "forbidden", 404: "not_found" } as const;

export async function readAnswer(profile: WarmProfile, { ok, status, headers, body }: Response): Promise<Answer> {
  if (!ok || status === 202) {
    await body?.cancel();
    const problem = `HTTP ${status}`;
    if (status === 429 || status === 503)
      return {
        kind: status === 429 ? "rate_limited" : "unavailable",
        problem,
        waitMs: retryAfter(headers.get("retry-after") ?? ""),
      };
    return { kind: REFUSALS[status as keyof typeof REFUSALS] ?? "failed", problem };
  }
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of body ?? []) {
    if (bytes <= MAX_KEPT_BYTES) chunks.push(chunk);
    bytes += chunk.length;
  }
  const text = Buffer.concat(chunks).toString();
  return bytes > MAX_KEPT_BYTES && /^\s*[{[]/.test(text)
    ? { kind: "warmed" }
    : judgeDocument(profile, jsonOrUndefined(text));
}

function isSet(value: unknown): boolean {
  return Array.isArray(value) ? value.length > 0 : Boolean(value);
}

function judgeDocument({ cached, expires, done, failed }: WarmProfile, document: unknown): Answer {
  const failure = (problem: string): Answer => ({ kind: "failed", problem });
  if (typeof document !== "object" || document === null) return failure("the answer is not a JSON document");
  if (failed.some((path) => isSet(valueAt(document, path)))) return failure("the answer holds an error");
  if (done && !meetsAll(document, done)) return failure("the answer does not meet the profile's `done`");
  const wasCached = cached && valueAt(document, cached);
  if (!done && typeof wasCached !== "boolean" && looksUnfinished(document, 3))
    return failure("the answer says that it failed or is not finished");

  const expiry = expires && valueAt(document, expires);
  const time = typeof expiry === "number" ? expiry * SECOND : Date.parse(String(expiry));
  return { kind: wasCached === true ? "already_fresh" : "warmed", expires: time ? new Date(time) : undefined };
}

/** For an answer that nothing in the profile vouches for: the usual ways of saying no under HTTP 200. */
function looksUnfinished(value: unknown, depth: number): boolean {
  if (!depth || typeof value !== "object" || value === null) return false;
  return Object.entries(value).some(
    ([key, inner]) =>
      (/(^|_)errors?$/i.test(key) && typeof inner !== "number" && isSet(inner)) ||
      (/(^|_)stat(us|e)$/i.test(key) && /^(accepted|queued|pending|running|failed|error)$/i.test(String(inner))) ||
      looksUnfinished(inner, depth - 1),
  );
}

/** Seconds, or a date on the application's wall clock. */
function retryAfter(header: string): number | undefined {
  const waitMs = /^\d+(\.\d+)?$/.test(header) ? Number(header) * SECOND : Date.parse(header) - Date.now();
  return Number.isNaN(waitMs) ? undefined : Math.min(Math.max(waitMs, SECOND), DAY);
}
