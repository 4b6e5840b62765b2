import { Resource } from "sst/resource";
import * as z from "zod";
import { ConfigError, describeIssues } from "./errors.ts";

export type Env = Record<string, string | undefined>;

/** SST's links and the process's variables. Each link in `infra/` is named after the variable that it supplies. */
export function stageEnv(variables: Env = process.env): Env {
  const links = Object.entries(Resource as object).filter(([, link]) => link?.value !== undefined);
  const strays = links
    .filter(([name, { value }]) => variables[name] && variables[name] !== value)
    .map(([name]) => name);
  if (strays.length) {
    throw new ConfigError(
      `${strays.join(", ")}: the shell or a .env file has one value, and the stage another. Unset it there, or run this outside \`sst shell\`.`,
    );
  }
  return { ...variables, ...Object.fromEntries(links.map(([name, { value }]) => [name, value])) };
}

/** Reads the given variables. An empty one counts as not set. */
export function readConfig<Shape extends z.ZodRawShape>(env: Env, shape: Shape): z.infer<z.ZodObject<Shape>> {
  const values = Object.fromEntries(Object.keys(shape).map((name) => [name, env[name] || undefined]));
  const parsed = z.object(shape).safeParse(values, {
    error: ({ input }) =>
      input === undefined
        ? "is not set (export it or, for a deploy, load it with the secrets of docs/deploy.md)"
        : undefined,
  });
  if (!parsed.success) throw new ConfigError(describeIssues(parsed.error));
  return parsed.data;
}

export function urlOf(protocol: RegExp, example: string): z.ZodURL {
  const error = `must be a URL such as ${example}${example.includes("password") ? ". In a password, percent-encode any / ? # @ or %" : ""}`;
  return z.url({ protocol, abort: true, error: ({ input }) => (input === undefined ? undefined : error) });
}

export const httpUrl = urlOf(/^https?$/, "https://example.com/path").refine(
  (url) => !new URL(url).username && !new URL(url).password,
  "must not hold a user or password",
);

export const bearerToken = z
  .string()
  .trim()
  .regex(/^[\x21-\x7e]+$/, "must be printable ASCII with no spaces");
