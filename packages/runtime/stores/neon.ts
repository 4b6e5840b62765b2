// Postgres through Neon's SQL over HTTP, which needs no connection of ours.

import { NeonDbError, neon, neonConfig } from "@neondatabase/serverless";
import { networkProblem } from "../errors.ts";
import { type PostgresDriver, PostgresFailure } from "./postgres-driver.ts";

/** In an address, this marks a Neon proxy that speaks plain HTTP at that host and port. */
export const NEON_PROXY = { name: "neon_proxy", value: "http" };

// The driver's endpoint is one global function.
const proxies = new Set<string>();
const neonEndpoint = neonConfig.fetchEndpoint;
neonConfig.fetchEndpoint = (host, port, options) => {
  if (proxies.has(`${host}:${port}`)) return `http://${host}:${port}/sql`;
  return typeof neonEndpoint === "string" ? neonEndpoint : neonEndpoint(host, port, options);
};

function isProxy(url: URL): boolean {
  return url.searchParams.get(NEON_PROXY.name) === NEON_PROXY.value;
}

export function isNeon(url: URL): boolean {
  return url.hostname.toLowerCase().endsWith(".neon.tech") || isProxy(url);
}

export function neonDriver(url: URL): PostgresDriver {
  if (isProxy(url)) proxies.add(`${url.hostname}:${url.port}`);
  const client = neon(url.href);
  const within = (ms: number): { fetchOptions: object } => ({ fetchOptions: { signal: AbortSignal.timeout(ms) } });
  return {
    query: ({ text, values }, limitMs) => client.query(text, values, within(limitMs)).catch(explain),
    async transact(statements, limitMs) {
      const queries = statements.map(({ text, values }) => client.query(text, values));
      const results = await client
        .transaction(queries, { isolationLevel: "ReadCommitted", ...within(limitMs) })
        .catch(explain);
      return results.at(-1) ?? [];
    },
  };
}

function explain(error: unknown): never {
  // `fetch` throws a TypeError when a connection fails, also in the middle of an answer.
  if (!(error instanceof NeonDbError))
    throw new PostgresFailure(networkProblem(error), { isDropped: error instanceof TypeError });
  const { sourceError, message, code } = error;
  if (sourceError) {
    const isDropped = sourceError instanceof TypeError;
    throw new PostgresFailure(`${networkProblem(sourceError)}; check DATABASE_URL`, { isDropped });
  }
  throw new PostgresFailure(message, { code, isDropped: /^Server error \(HTTP status 5\d\d\)/.test(message) });
}
