// The parts that the routes' OpenAPI descriptions share.
import * as z from "zod";
import { projectId } from "../runtime/ids.ts";

interface Json<Schema> {
  description: string;
  content: { "application/json": { schema: Schema } };
}

export function json<Schema extends z.ZodType>(description: string, schema: Schema): Json<Schema> {
  return { description, content: { "application/json": { schema } } };
}

const problem = z.object({ error: z.string() });

/** A route's refusals by status, beside those that any route can give. */
export function refusals(own: Record<number, string>): Record<number, Json<typeof problem>> {
  const all = {
    400: "The request is malformed",
    401: "No valid token",
    503: "A service that Forerunner depends on, such as Postgres, failed",
    ...own,
  };
  return Object.fromEntries(Object.entries(all).map(([status, description]) => [status, json(description, problem)]));
}

export const pageLimit = z.coerce.number().int().min(1).max(1000).default(100);
export const projectPath = z.object({ id: projectId });
export const NO_PROJECT = { 404: "There is no such project" };
