// What a profile and WARM_URL may hold in braces. Only their own text is searched for these, never a tenant's.

import { isObject } from "../../runtime/json.ts";
import { keysOf } from "./paths.ts";

/** Whatever looks like one, known or not. */
export const PLACEHOLDER = /\{[a-z_]+(?:\.[^{}]*)?\}/gi;

/** The project's id as text, and as a JSON number. */
export const OF_PROJECT = ["{project_id}", "{project_number}"];
export const IN_HEADERS = ["{token}", ...OF_PROJECT, "{force}"];
/** For the body, the claims and WARM_URL. */
export const ELSEWHERE = "{query}, {query.FIELD}, {project_id}, {project_number}, {force}";

export function placeholdersIn(text: string): string[] {
  return text.match(PLACEHOLDER) ?? [];
}

/** The path in `{query.a.b}`. Undefined for any other text. */
export function fieldOf(placeholder: string): string | undefined {
  const field = /^\{query\.([^{}]+)\}$/.exec(placeholder)?.[1];
  return field && keysOf(field).every(Boolean) ? field : undefined;
}

export function isOfQuery(text: string): boolean {
  return text === "{query}" || fieldOf(text) !== undefined;
}

/** Whether it stands for a JSON value. */
export function isValue(text: string): boolean {
  return isOfQuery(text) || OF_PROJECT.includes(text) || text === "{force}";
}

/** Each string of a JSON value, with the keys that lead to it. */
export function stringsOf(value: unknown, keys: string[] = []): [keys: string[], text: string][] {
  if (typeof value === "string") return [[keys, value]];
  return Object.entries(Object(value)).flatMap(([key, inner]) => stringsOf(inner, [...keys, key]));
}

/** As JSON text. `jsonOf` gives a placeholder's. */
export function fillJson(template: unknown, jsonOf: (placeholder: string) => string): string {
  if (Array.isArray(template)) return `[${template.map((inner) => fillJson(inner, jsonOf)).join()}]`;
  if (isObject(template))
    return `{${Object.entries(template)
      .map(([key, inner]) => `${JSON.stringify(key)}:${fillJson(inner, jsonOf)}`)
      .join()}}`;
  return typeof template === "string" && isValue(template) ? jsonOf(template) : JSON.stringify(template);
}
