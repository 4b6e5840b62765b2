// What the application's answer to a warm means. The profile says what counts as a success.

import type { Host } from "../../runtime/host.ts";
import { jsonOrUndefined } from "../../runtime/json.ts";
import { DAY, SECOND } from "../../runtime/time.ts";
import { MAX_TTL_SECONDS } from "../settings.ts";
import { meetsAll, valueAt } from "./paths.ts";
import type { WarmProfile } from "./profile.ts";
import { startSkimming } from "./skim.ts";

/** `expires` is when the application says that the result goes stale. */
export type Success = { kind: "warmed" | "already_fresh"; expires?: Date };

/** `waitMs` is what the `Retry-After` of a 429 or a 503 asks for. */
export type Failure = {
  kind: "failed" | "unauthorized" | "not_found" | "rate_limited" | "unavailable" | "timed_out" | "unsendable";
  problem: string;
  waitMs?: number;
};

export type Answer = Success | Failure;

/** One HTTP response: the answer, or word that it is not ready. */
export type Reply = Answer | { kind: "pending" };

/** An answer of up to this many characters is parsed whole, which is faster. A longer one is skimmed as it arrives. */
const LONGEST_PARSED = 4_000_000;
const REFUSALS: Record<number, Failure["kind"]> = {
  401: "unauthorized",
  403: "unauthorized",
  404: "not_found",
  429: "rate_limited",
  503: "unavailable",
};

/** As epoch seconds this is in 2001. A smaller number is no expiry, and one that is a thousand times larger is in milliseconds. */
const LEAST_EPOCH = 1e9;
/** After the time of day: Z, an offset, or a name such as GMT or EST. */
const NAMES_ZONE = /:\d\d.*(z|[+-]\d|[a-z]{3})/i;

export function isFailure(answer: Answer): answer is Failure {
  return "problem" in answer;
}

export function isThrottle({ kind }: Answer): boolean {
  return kind === "rate_limited" || kind === "unavailable";
}

export async function readReply(profile: WarmProfile, response: Response, host: Host): Promise<Reply> {
  const { ok, status, headers, body } = response;
  if (!ok) {
    await body?.cancel();
    const failure: Failure = { kind: REFUSALS[status] ?? "failed", problem: `HTTP ${status}` };
    return isThrottle(failure) ? { ...failure, waitMs: retryAfter(headers.get("retry-after"), host.now()) } : failure;
  }
  return judgeDocument(profile, status, await readDocument(profile, body), host.now());
}

/** It has at least the fields that the profile names. Undefined if the body is not JSON. */
async function readDocument(profile: WarmProfile, body: Response["body"]): Promise<unknown> {
  const { pending, failed, done, cached, expires } = profile;
  const paths = [...Object.keys({ ...pending, ...done }), ...failed, cached, expires];
  const skimmer = startSkimming(paths.filter((path) => path !== undefined));
  const decoder = new TextDecoder();
  let unread = "";
  let isLong = false;
  for await (const chunk of body ?? []) {
    unread += decoder.decode(chunk, { stream: true });
    isLong ||= unread.length > LONGEST_PARSED;
    if (!isLong) continue;
    skimmer.write(unread);
    unread = "";
  }
  return isLong ? skimmer.end() : jsonOrUndefined(unread);
}

function isSet(value: unknown): boolean {
  return Array.isArray(value) ? value.length > 0 : Boolean(value);
}

function judgeDocument(profile: WarmProfile, status: number, document: unknown, now: Date): Reply {
  const { pending, failed, done, cached, expires } = profile;
  const failure = (problem: string): Failure => ({ kind: "failed", problem });
  if (typeof document !== "object" || document === null) return failure("the answer is not a JSON document");
  if (pending && meetsAll(document, pending)) return { kind: "pending" };
  if (failed.some((path) => isSet(valueAt(document, path)))) return failure("the answer holds an error");

  const wasCached = cached && valueAt(document, cached);
  if (done && !meetsAll(document, done)) return failure("the answer does not meet the profile's `done`");
  if (!done && status === 202) return failure("HTTP 202, which only says that the work was accepted");
  if (!done && typeof wasCached !== "boolean")
    return failure(
      `the answer has no true or false in "${cached}", the profile's \`cached\`. If the application does not always say, give the profile a \`done\``,
    );

  const expiry = expires ? expiryOf(valueAt(document, expires), now) : undefined;
  if (wasCached === true) return { kind: "already_fresh", expires: expiry };
  // A cache may serve a result that is stale, but one that was computed just now cannot be.
  return { kind: "warmed", expires: expiry && expiry > now ? expiry : undefined };
}

/** Reads epoch seconds, epoch milliseconds or an ISO time. Anything else is taken for no expiry. */
function expiryOf(value: unknown, now: Date): Date | undefined {
  const number = Number(String(value));
  let time = /^\d{4}-\d\d-\d\d/.test(String(value)) ? parseAsUtc(String(value)) : Number.NaN;
  if (Number.isFinite(number)) time = number < LEAST_EPOCH * SECOND ? number * SECOND : number;
  if (!(time >= LEAST_EPOCH * SECOND)) return undefined;
  return new Date(Math.min(time, now.getTime() + MAX_TTL_SECONDS * SECOND));
}

/** `Date.parse` would read a time that names no zone as this machine's local time. */
function parseAsUtc(text: string): number {
  return Date.parse(NAMES_ZONE.test(text) ? text : `${text.replace(/(?<=\d)T/i, " ")} UTC`);
}

/** The header holds seconds, or a date. */
function retryAfter(header: string | null, now: Date): number | undefined {
  if (!header) return undefined;
  const waitMs = /^\d+(\.\d+)?$/.test(header) ? Number(header) * SECOND : parseAsUtc(header) - now.getTime();
  return Number.isNaN(waitMs) ? undefined : Math.min(Math.max(waitMs, SECOND), DAY);
}
