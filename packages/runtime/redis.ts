import type { Env } from "./config.ts";
import { ConfigError, ServiceError } from "./errors.ts";
import { ordinaryRedis } from "./stores/ordinary-redis.ts";
import { upstashRedis } from "./stores/upstash.ts";
import { SECOND } from "./time.ts";

/** The commands that we use. Each throws a `ServiceError`, which quotes no value. */
export interface Redis {
  get(key: string): Promise<string | null>;
  /** How many of the keys exist. */
  exists(keys: string[]): Promise<number>;
  set(key: string, value: string, seconds: number): Promise<unknown>;
  expire(key: string, seconds: number): Promise<unknown>;
  delete(keys: string[]): Promise<unknown>;
  /** The number of shards, in cluster mode. Our client does not follow redirections, so it can use only one. */
  countShards?(): Promise<number>;
}

const LIMIT = 5 * SECOND;

/** A stage that does not warm needs none. */
export function hasRedis(env: Env): boolean {
  return Boolean(env.REDIS_URL || env.UPSTASH_REDIS_REST_URL);
}

export function connectRedis(env: Env): Redis {
  if (env.REDIS_URL && env.UPSTASH_REDIS_REST_URL)
    throw new ConfigError("REDIS_URL and UPSTASH_REDIS_REST_URL are both set. Keep only one.");
  if (env.REDIS_URL) return ordinaryRedis(env, LIMIT);
  if (env.UPSTASH_REDIS_REST_URL) return upstashRedis(env, LIMIT);
  const fail = (): Promise<never> =>
    Promise.reject(new ServiceError("Redis", "none is set. Warming needs REDIS_URL or UPSTASH_REDIS_REST_URL"));
  return { get: fail, exists: fail, set: fail, expire: fail, delete: fail };
}
