import { bearerToken, type Env, httpUrl, readConfig } from "../../runtime/config.ts";
import { networkProblem } from "../../runtime/errors.ts";
import { jsonOrUndefined } from "../../runtime/json.ts";
import { DAY, MINUTE, SECOND } from "../../runtime/time.ts";
import { REPLAY_NAME } from "./name.ts";

export const REPLAY_TIMEOUT = MINUTE;

export type Answer =
  | { kind: "warmed" | "already_fresh" | "project_gone" | "token_rejected" }
  /** `failed` is this shape's own failure; `refused` would meet every shape of the project. */
  | { kind: "failed" | "refused"; problem: string }
  | { kind: "throttled"; waitMs: number };

/** Asks the application to compute one query, unless its cache is fresh. `query` is JSON text. */
export type Replay = (project: string, query: string) => Promise<Answer>;

export function connectApplication(env: Env): Replay {
  const { WARM_URL, WARM_TOKEN } = readConfig(env, { WARM_URL: httpUrl, WARM_TOKEN: bearerToken });
  return async (project, query) => {
    // No escape keeps these from being read as steps of the path.
    if (project === "." || project === "..") return { kind: "project_gone" };
    const signal = AbortSignal.timeout(REPLAY_TIMEOUT);
    try {
      const response = await fetch(WARM_URL.replaceAll("{project_id}", encodeURIComponent(project)), {
        method: "POST",
        redirect: "manual",
        signal,
        headers: { authorization: `Bearer ${WARM_TOKEN}`, "content-type": "application/json" },
        body: `{"query":${query},"name":"${REPLAY_NAME}","refresh":"blocking"}`,
      });
      return judgeAnswer(response, await response.text());
    } catch (error) {
      return { kind: signal.aborted ? "failed" : "refused", problem: networkProblem(error) };
    }
  };
}

function judgeAnswer({ ok, status, headers }: Response, text: string): Answer {
  if (status === 401) return { kind: "token_rejected" };
  if (status === 404) return { kind: "project_gone" };
  if (status === 429 || status === 503)
    return { kind: "throttled", waitMs: retryAfter(headers.get("retry-after") ?? "") };
  if (!ok) return { kind: status === 403 ? "refused" : "failed", problem: `HTTP ${status}` };
  const body = jsonOrUndefined(text) as { error?: unknown; is_cached?: unknown } | null | undefined;
  if (typeof body !== "object" || body === null)
    return { kind: "failed", problem: "the answer is not a JSON document" };
  if (body.error) return { kind: "failed", problem: "the answer holds an error" };
  return { kind: body.is_cached === true ? "already_fresh" : "warmed" };
}

/** Seconds, or a date on the application's wall clock. */
function retryAfter(header: string): number {
  const waitMs = /^\d+(\.\d+)?$/.test(header) ? Number(header) * SECOND : Date.parse(header) - Date.now();
  return Number.isNaN(waitMs) ? 30 * SECOND : Math.min(Math.max(waitMs, SECOND), DAY);
}
