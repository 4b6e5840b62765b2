// The request that asks the application to compute one query.
import * as z from "zod";
import type { Env } from "../../runtime/config.ts";
import { bearerToken, httpUrl, readConfig } from "../../runtime/config.ts";
import { ConfigError, networkProblem } from "../../runtime/errors.ts";
import { isObject, jsonOrUndefined } from "../../runtime/json.ts";
import { MINUTE } from "../../runtime/time.ts";
import type { Answer } from "./answer.ts";
import { readAnswer } from "./answer.ts";
import { configuredProfile } from "./configured.ts";
import type { WarmProfile } from "./profile.ts";

export const WARM_TIMEOUT = MINUTE;

export interface WarmRequest {
  project_id: string;
  /** JSON text, never parsed on its way: that would round large integers. */
  query: string;
  force: boolean;
}

export type Application = (request: WarmRequest) => Promise<Answer>;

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

export function connectApplication(env: Env): Application {
  const { warm } = configuredProfile(env);
  if (!warm) throw new ConfigError("APPLICATION: warm: is required, since WARM_URL is set");
  const needsToken = Object.values(warm.headers).some((value) => value.includes("{token}"));
  const { WARM_URL, WARM_TOKEN } = readConfig(env, {
    WARM_URL: httpUrl,
    WARM_TOKEN: needsToken ? bearerToken : z.string().default(""),
  });

  return async (request) => {
    // The query goes into the body as it is. Anything but one JSON value could close it and add keys, such as a project.
    if (jsonOrUndefined(request.query) === undefined)
      return { kind: "failed", problem: "the query is not one JSON value, so it was not sent" };
    // No escape keeps these from being read as steps of the path.
    if (/^\.\.?$/.test(request.project_id) && WARM_URL.includes("{project_id}"))
      return { kind: "not_found", problem: "the id cannot stand in a URL" };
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

    const signal = AbortSignal.timeout(WARM_TIMEOUT);
    const send = async (): Promise<Answer> =>
      readAnswer(
        warm,
        await fetch(WARM_URL.replaceAll("{project_id}", project), {
          method: "POST",
          redirect: "manual",
          signal,
          headers,
          body: bodyOf(warm, request),
        }),
      );
    // A pooled socket that the other side has closed fails once, so a lost connection gets a second try.
    return send()
      .catch(send)
      .catch((error): Answer => ({ kind: signal.aborted ? "failed" : "unreachable", problem: networkProblem(error) }));
  };
}
