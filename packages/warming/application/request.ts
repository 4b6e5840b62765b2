// A warm as an HTTP request, in the application's own terms. A tenant's text only ever becomes one whole value in it.

import { CompactSign } from "jose/jws/compact/sign";
import { type Env, httpUrl, readConfig } from "../../runtime/config.ts";
import { ConfigError } from "../../runtime/errors.ts";
import { jsonOrUndefined } from "../../runtime/json.ts";
import { epochSeconds } from "../../runtime/time.ts";
import { configuredProfile } from "./configured.ts";
import { textOfField } from "./fields.ts";
import {
  ELSEWHERE,
  fieldOf,
  fillJson,
  isOfQuery,
  isValue,
  PLACEHOLDER,
  placeholdersIn,
  stringsOf,
} from "./placeholders.ts";
import type { WarmProfile } from "./profile.ts";

const TOKEN_SECONDS = 300;
/** A JWT is dated this far back, since an application whose clock is behind ours rejects one that was issued in its future. */
const CLOCK_SKEW_SECONDS = 60;
/** With no leading zero, since "007" and "7" are two projects. */
const INTEGER = /^(0|-?[1-9]\d*)$/;

export interface WarmRequest {
  project_id: string;
  /** JSON text, never parsed on its way: that would round large integers. */
  query: string;
  force: boolean;
}

interface Endpoint {
  /** With its placeholders. */
  url: string;
  warm: WarmProfile;
}

/** This warm cannot be put into a request. Its message holds none of the tenant's text. */
export class Unsendable extends Error {
  constructor(problem: string) {
    super(`${problem}, so it was not sent`);
  }
}

/** Whether no value of the query's can change anything but the path and the query string. */
function keepsQueryOutOfHost(url: string): boolean {
  const [one, other] = ["1", "2"].map((value) =>
    URL.parse(url.replace(PLACEHOLDER, (name) => (isOfQuery(name) ? value : "0"))),
  );
  return one?.origin === other?.origin && one?.hash === other?.hash;
}

/** Throws unless WARM_URL and the profile, between them, say how to ask for a query. */
export function configuredEndpoint(env: Env): Endpoint {
  const { warm } = configuredProfile(env);
  if (!warm)
    throw new ConfigError(
      "APPLICATION: warm: is required, since WARM_URL is set. It says how to ask for a query; see docs/application.md",
    );
  const { WARM_URL: url } = readConfig(env, { WARM_URL: httpUrl });
  const inUrl = placeholdersIn(url);
  const unknown = inUrl.find((name) => !isValue(name));
  if (unknown) throw new ConfigError(`WARM_URL: ${unknown} is not one of ${ELSEWHERE}`);
  if (!keepsQueryOutOfHost(url))
    throw new ConfigError("WARM_URL: {query} and its fields may stand only in the path or the query string");
  const inProfile = stringsOf([warm.body, warm.jwt?.claims]).map(([, text]) => text);
  if (![...inUrl, ...inProfile].some(isOfQuery))
    throw new ConfigError(
      'APPLICATION: warm.body: must hold "{query}" or a field of it, such as "{query.body}", unless WARM_URL or warm.jwt.claims does',
    );
  return { url, warm };
}

function jsonFor({ project_id, query, force }: WarmRequest, placeholder: string): string {
  if (placeholder === "{project_id}") return JSON.stringify(project_id);
  if (placeholder === "{project_number}") {
    if (!INTEGER.test(project_id)) throw new Unsendable("{project_number} needs a project whose id is an integer");
    return project_id;
  }
  if (placeholder === "{force}") return String(force);
  const field = fieldOf(placeholder);
  const text = field === undefined ? query : textOfField(query, field);
  if (text === undefined) throw new Unsendable(`the query has no field for ${placeholder}`);
  return text;
}

/** A string as its text, and anything else as JSON. */
function encodedFor(request: WarmRequest, placeholder: string): string {
  const json = jsonFor(request, placeholder).trim();
  const text: string = json.startsWith('"') ? JSON.parse(json) : json;
  if (!text.isWellFormed()) throw new Unsendable(`${placeholder} is not valid Unicode`);
  return encodeURIComponent(text);
}

/** No escape keeps "." and ".." from being read as steps of the path, and many servers drop a step that is empty. */
const NO_NAME = /^(\.|%2e){0,2}$/i;

function lacksField({ query }: WarmRequest, placeholder: string): boolean {
  const field = fieldOf(placeholder);
  return field !== undefined && textOfField(query, field) === undefined;
}

/** A parameter of the query string is left out if the query lacks a field that it holds. */
function urlFor(template: string, request: WarmRequest): string {
  // A field's name may hold a slash or a question mark, so the URL is split with each placeholder as a number.
  const names = placeholdersIn(template);
  let count = 0;
  const numbered = template.replace(PLACEHOLDER, () => `{${count++}}`);
  const named = (part: string): string => part.replace(/\{(\d+)\}/g, (whole, place) => names[place] ?? whole);
  const fill = (part: string): string => named(part).replace(PLACEHOLDER, (name) => encodedFor(request, name));
  const [, path = "", search = ""] = /^([^?#]*)\??([^#]*)/.exec(numbered) ?? [];

  for (const step of path.split(/[/\\]/)) {
    if (named(step) !== step && NO_NAME.test(fill(step)))
      throw new Unsendable(`${named(step)} would be empty, "." or ".." in the path`);
  }
  const parameters = search
    .split("&")
    .filter((parameter) => !placeholdersIn(named(parameter)).some((name) => lacksField(request, name)))
    .map(fill)
    .join("&");
  return parameters ? `${fill(path)}?${parameters}` : fill(path);
}

function signedFor(request: WarmRequest, claims: object, secret: string): Promise<string> {
  // By the real clock, which is the one that the application checks it against.
  const iat = epochSeconds(new Date()) - CLOCK_SKEW_SECONDS;
  const payload = fillJson({ ...claims, iat, exp: iat + TOKEN_SECONDS }, (name) => jsonFor(request, name));
  return new CompactSign(Buffer.from(payload))
    .setProtectedHeader({ alg: "HS256", typ: "JWT" })
    .sign(Buffer.from(secret));
}

/** `secret` is WARM_TOKEN. */
export async function requestFor(
  { url, warm }: Endpoint,
  secret: string,
  request: WarmRequest,
): Promise<[string, RequestInit]> {
  const { method, body, forced, jwt } = warm;
  // The query goes into the body as it is. Anything but one JSON value could close it and add keys, such as a project.
  if (jsonOrUndefined(request.query) === undefined) throw new Unsendable("the query is not one JSON value");

  const token = jwt ? await signedFor(request, jwt.claims, secret) : secret;
  const headers = new Headers(body === undefined ? {} : { "content-type": "application/json" });
  for (const [name, value] of Object.entries(warm.headers))
    headers.set(
      name,
      value.replace(PLACEHOLDER, (found) => (found === "{token}" ? token : encodedFor(request, found))),
    );

  const template = request.force && forced ? { ...Object(body), ...forced } : body;
  const text = template === undefined ? undefined : fillJson(template, (name) => jsonFor(request, name));
  return [urlFor(url, request), { method, headers, body: text }];
}
