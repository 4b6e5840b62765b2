import { errors, Redis } from "@upstash/redis";
import { bearerToken, type Env, httpUrl, readConfig } from "./config.ts";
import { networkProblem, ServiceError } from "./errors.ts";
import { SECOND } from "./time.ts";

/** Runs a command. Values stay text: the client neither parses nor batches them. */
export type RedisCall = <Result>(command: (redis: Redis) => Promise<Result>) => Promise<Result>;

export function connectRedis(env: Env): RedisCall {
  const config = readConfig(env, { UPSTASH_REDIS_REST_URL: httpUrl, UPSTASH_REDIS_REST_TOKEN: bearerToken });
  const redis = new Redis({
    url: config.UPSTASH_REDIS_REST_URL,
    token: config.UPSTASH_REDIS_REST_TOKEN,
    automaticDeserialization: false,
    enableAutoPipelining: false,
    enableTelemetry: false,
    responseEncoding: false,
    retry: { retries: 1, backoff: () => 20 },
    signal: () => AbortSignal.timeout(5 * SECOND),
  });
  return (command) =>
    command(redis).catch((error) => {
      // The client's messages go on to quote the command or the answer, which hold tenants' queries.
      const refusal = error instanceof errors.UpstashError && /^(.{1,200}?), command was:/s.exec(error.message)?.[1];
      throw new ServiceError("Redis", refusal || networkProblem(error));
    });
}
