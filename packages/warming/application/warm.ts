// The request that asks the application to compute one query.
import * as z from "zod";
import type { Env } from "../../runtime/config.ts";
import { bearerToken, httpUrl, readConfig } from "../../runtime/config.ts";
import { ConfigError, networkProblem } from "../../runtime/errors.ts";
import type { Host } from "../../runtime/host.ts";
import { isObject, jsonOrUndefined } from "../../runtime/json.ts";
import { MINUTE, SECOND } from "../../runtime/time.ts";
import type { Answer, Reply } from "./answer.ts";
import { readReply } from "./answer.ts";
import { configuredProfile } from "./configured.ts";
import type { WarmProfile } from "./profile.ts";

/** For a warm, with every repeat of its request. */
export const WARM_TIMEOUT = MINUTE;
/** Between an answer that says "ask again" and the next request. */
const ASK_AGAIN_AFTER = SECOND;

export interface WarmRequest {
  project_id: string;
  /** JSON text, never parsed on its way: that would round large integers. */
  query: string;
  force: boolean;
}

/** `mayRepeat` is asked before each HTTP request but the first, so that the caller can count and limit them. */
export type Application = (request: WarmRequest, mayRepeat: () => boolean) => Promise<Answer>;

/** Only the template is searched for placeholders, so one inside a tenant's text stays text. */
function fill(template: unknown, values: Map<unknown, string>): string {
  if (Array.isArray(template)) return `[${template.map((inner) => fill(inner, values)).join()}]`;
  if (!isObject(template)) return values.get(template) ?? JSON.stringify(template);
  return `{${Object.entries(template)
    .map(([key, inner]) => `${JSON.stringify(key)}:${fill(inner, values)}`)
    .join()}}`;
}

function bodyOf({ body, forced }: WarmProfile, { project_id, query, force }: WarmRequest): string {
  const values = { "{query}": query, "{project_id}": JSON.stringify(project_id), "{force}": String(force) };
  return fill(force && forced ? { ...Object(body), ...forced } : body, new Map(Object.entries(values)));
}

/** Whether the request tells the application which project it is for. */
export function namesProject(env: Env): boolean {
  return `${env.WARM_URL} ${JSON.stringify(configuredProfile(env).warm)}`.includes("{project_id}");
}

export function connectApplication(host: Host): Application {
  const { env } = host;
  const { warm } = configuredProfile(env);
  if (!warm)
    throw new ConfigError(
      "APPLICATION: warm: is required, since WARM_URL is set. It says how to ask for a query; see docs/application.md",
    );
  const needsToken = Object.values(warm.headers).some((value) => value.includes("{token}"));
  const { WARM_URL, WARM_TOKEN } = readConfig(env, {
    WARM_URL: httpUrl,
    WARM_TOKEN: needsToken ? bearerToken : z.string().default(""),
  });

  const post = async (request: WarmRequest, signal: AbortSignal): Promise<Reply> => {
    const project = encodeURIComponent(request.project_id);
    const values: Record<string, string> = {
      "{token}": WARM_TOKEN,
      "{project_id}": project,
      "{force}": String(request.force),
    };
    const headers = new Headers({ "content-type": "application/json" });
    for (const [name, value] of Object.entries(warm.headers))
      headers.set(
        name,
        value.replace(/\{\w+\}/g, (found) => values[found] ?? found),
      );
    const url = WARM_URL.replaceAll("{project_id}", project);
    const body = bodyOf(warm, request);
    return readReply(warm, await fetch(url, { method: "POST", redirect: "manual", signal, headers, body }), host);
  };

  async function ask(request: WarmRequest, mayRepeat: () => boolean, signal: AbortSignal): Promise<Answer> {
    // A pooled socket that the other side has closed fails once, so a lost connection gets a second try.
    const send = (one: WarmRequest): Promise<Reply> =>
      post(one, signal).catch((error) => (!signal.aborted && mayRepeat() ? post(one, signal) : Promise.reject(error)));

    let reply = await send(request);
    const wasPending = reply.kind === "pending";
    while (reply.kind === "pending") {
      await host.sleep(ASK_AGAIN_AFTER, signal);
      if (signal.aborted || !mayRepeat()) return { kind: "failed", problem: "the result was still pending" };
      // Force would start the work again.
      reply = await send({ ...request, force: false });
    }
    // The last answer may come from the cache, but it was our first request that put it there.
    return wasPending && reply.kind === "already_fresh" ? { ...reply, kind: "warmed" } : reply;
  }

  return async (request, mayRepeat) => {
    // The query goes into the body as it is. Anything but one JSON value could close it and add keys, such as a project.
    if (jsonOrUndefined(request.query) === undefined)
      return { kind: "failed", problem: "the query is not one JSON value, so it was not sent" };
    // No escape keeps these from being read as steps of the path.
    if (/^\.\.?$/.test(request.project_id) && WARM_URL.includes("{project_id}"))
      return { kind: "not_found", problem: "the id cannot stand in a URL" };

    const deadline = new AbortController();
    void host.sleep(WARM_TIMEOUT, deadline.signal).then(() => deadline.abort());
    try {
      return await ask(request, mayRepeat, deadline.signal);
    } catch (error) {
      return { kind: "failed", problem: deadline.signal.aborted ? "no answer in time" : networkProblem(error) };
    } finally {
      deadline.abort();
    }
  };
}
