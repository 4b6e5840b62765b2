// Any Redis, over its own protocol.

import { once } from "node:events";
import { isIP } from "node:net";
import pMap from "p-map";
import { type Env, readConfig, urlOf } from "../config.ts";
import { ConfigError, messageOf, networkProblem, ServiceError } from "../errors.ts";
import type { Redis } from "../redis.ts";
import { closeConnection, connectionTo } from "./connections.ts";
import { certificateProblem, verifiedTls } from "./tls.ts";

interface Connection {
  isReady: boolean;
  sendCommand(command: string[]): Promise<unknown>;
  destroy(): void;
}

/** A refusal starts with its kind, such as OOM or WRONGPASS. Past a quote it may repeat the command. */
const REFUSAL = /^[A-Z]{3,} [^'"`]{1,200}/;

export function ordinaryRedis(env: Env, limitMs: number): Redis {
  const { REDIS_URL: url } = readConfig(env, { REDIS_URL: urlOf(/^rediss?$/, "rediss://:password@host:6379") });
  const { protocol, hostname, pathname, search, hash } = new URL(url);
  if (`${pathname}${search}${hash}`.includes("@"))
    throw new ConfigError("REDIS_URL: in its password, percent-encode any / ? # @ or %");
  const servername = isIP(hostname.replace(/^\[|\]$/g, "")) ? undefined : hostname;
  const tls = protocol === "rediss:" ? { ...verifiedTls(env), tls: true as const, servername } : {};

  async function open(): Promise<Connection> {
    // Loaded only now, so that a stage on Upstash does not wait for it.
    const { createClient } = await import("redis");
    const socket = { ...tls, reconnectStrategy: false as const, connectTimeout: limitMs };
    // A connection that breaks fails its commands. Unheard, it would end the process.
    const client = createClient({ url, RESP: 2, socket }).on("error", () => {});
    try {
      await inTime(client.connect());
    } catch (error) {
      if (client.isOpen) client.destroy();
      throw error;
    }
    client.unref();
    return client;
  }

  async function inTime<Result>(work: Promise<Result>): Promise<Result> {
    const limit = new AbortController();
    // Unlike that of `AbortSignal.timeout`, this timer keeps the process alive, which the socket does not.
    const timer = setTimeout(() => limit.abort(), limitMs);
    const late = once(limit.signal, "abort").then(() => Promise.reject(new DOMException("", "TimeoutError")));
    return Promise.race([work, late]).finally(() => clearTimeout(timer));
  }

  const connect = (): Promise<Connection> => connectionTo(url, open, (client) => client.destroy());

  async function send<Result>(...command: (string | number)[]): Promise<Result> {
    try {
      if (!(await connect()).isReady) await closeConnection(url);
      return (await inTime((await connect()).sendCommand(command.map(String)))) as Result;
    } catch (error) {
      const refusal = REFUSAL.exec(messageOf(error))?.[0];
      if (!refusal) await closeConnection(url);
      throw new ServiceError("Redis", refusal ?? certificateProblem(error) ?? networkProblem(error));
    }
  }

  // One key to a command, since in cluster mode even a single shard refuses a command with keys of several slots.
  const forEach = (command: string, keys: string[]): Promise<number[]> =>
    pMap(keys, (key) => send<number>(command, key), { concurrency: 50 });

  return {
    get: (key) => send("GET", key),
    exists: async (keys) => (await forEach("EXISTS", keys)).filter(Boolean).length,
    set: (key, value, seconds) => send("SET", key, value, "EX", seconds),
    expire: (key, seconds) => send("EXPIRE", key, seconds),
    delete: (keys) => forEach("DEL", keys),
    async countShards() {
      // Without cluster mode, or the right to ask, the command is refused.
      const info = await send<string>("CLUSTER", "INFO").catch(() => "");
      return Number(/^cluster_size:(\d+)/m.exec(info)?.[1] ?? 1);
    },
  };
}
