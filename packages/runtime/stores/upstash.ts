// Redis through Upstash's REST API.

import { Redis as Client, errors } from "@upstash/redis";
import { bearerToken, type Env, httpUrl, readConfig } from "../config.ts";
import { networkProblem, ServiceError } from "../errors.ts";
import type { Redis } from "../redis.ts";

export function upstashRedis(env: Env, limitMs: number): Redis {
  const config = readConfig(env, { UPSTASH_REDIS_REST_URL: httpUrl, UPSTASH_REDIS_REST_TOKEN: bearerToken });
  // Values stay text: the client neither parses nor batches them.
  const client = new Client({
    url: config.UPSTASH_REDIS_REST_URL,
    token: config.UPSTASH_REDIS_REST_TOKEN,
    automaticDeserialization: false,
    enableAutoPipelining: false,
    enableTelemetry: false,
    responseEncoding: false,
    retry: { retries: 1, backoff: () => 20 },
    signal: () => AbortSignal.timeout(limitMs),
  });
  return {
    get: (key) => client.get<string>(key).catch(explain),
    exists: (keys) => client.exists(...keys).catch(explain),
    set: (key, value, ex) => client.set(key, value, { ex }).catch(explain),
    expire: (key, seconds) => client.expire(key, seconds).catch(explain),
    delete: (keys) => client.del(...keys).catch(explain),
  };
}

function explain(error: unknown): never {
  // The client's messages go on to quote the command or the answer, which hold tenants' queries.
  const refusal = error instanceof errors.UpstashError && /^(.{1,200}?), command was:/s.exec(error.message)?.[1];
  throw new ServiceError("Redis", refusal || networkProblem(error));
}
