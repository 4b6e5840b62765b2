// Any Redis, over its own protocol.

import { isIP } from "node:net";
import pMap from "p-map";
import { type Env, readConfig, urlOf } from "../config.ts";
import { ConfigError, messageOf, networkProblem, ServiceError } from "../errors.ts";
import type { Redis } from "../redis.ts";
import { inTime, isTimeout } from "../time-limit.ts";
import { closeConnection, connectionTo } from "./connections.ts";
import { certificateProblem, verifiedTls } from "./tls.ts";

interface Connection {
  sendCommand(command: string[]): Promise<unknown>;
  destroy(): void;
}

/** A refusal starts with its kind, such as OOM or WRONGPASS. Past a quote it may repeat the command. */
const REFUSAL = /^[A-Z]{3,} (n't|[^'"`]){1,200}/;

/**
 * The refusals that are about the command, and leave the connection usable. Any other, such as READONLY after a failover,
 * may mean that the address leads to another server by now.
 */
const COMMAND_ERROR = /^(ERR|OOM|NOPERM|WRONGTYPE) /;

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
    // A connection that breaks fails its commands. With no listener, its error would end the process.
    const client = createClient({ url, RESP: 2, socket }).on("error", () => {});
    try {
      await inTime(client.connect(), limitMs);
    } catch (error) {
      if (client.isOpen) client.destroy();
      throw error;
    }
    client.unref();
    return client;
  }

  /** After a failure that is not the command's own, the connection is discarded. */
  async function sendOnce(command: string[]): Promise<unknown> {
    const opened = connectionTo(url, open, (client) => client.destroy());
    try {
      return await inTime((await opened).sendCommand(command), limitMs);
    } catch (error) {
      if (!COMMAND_ERROR.test(messageOf(error))) await closeConnection(url, opened);
      throw error;
    }
  }

  /** Each of our commands can be repeated, so one that met a stale connection is sent again on a new one. */
  async function send<Result>(...words: (string | number)[]): Promise<Result> {
    const command = words.map(String);
    try {
      return (await sendOnce(command).catch((error) => {
        if (isTimeout(error) || COMMAND_ERROR.test(messageOf(error))) throw error;
        return sendOnce(command);
      })) as Result;
    } catch (error) {
      const refusal = REFUSAL.exec(messageOf(error))?.[0];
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
