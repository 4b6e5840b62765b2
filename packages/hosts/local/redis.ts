import { createInMemoryClient } from "js-redis-server";
import { messageOf } from "../../runtime/errors.ts";
import type { Front } from "./front.ts";

export interface RedisEngine {
  command(name: string, ...args: string[]): Promise<unknown>;
  close(): unknown;
}

export function embeddedRedis(): Promise<RedisEngine> {
  return createInMemoryClient();
}

const UPSTASH_MAX_BYTES = 10_000_000;

function inBase64(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(inBase64);
  return typeof value === "string" && value !== "OK" ? Buffer.from(value).toString("base64") : value;
}

/** Upstash's REST API. `onWrite` hears of each command that may have changed a key. */
export function redisFront(engine: RedisEngine, token: string, onWrite: () => void): Front {
  const refuse = (error: string, status: number): Response => Response.json({ error }, { status });
  return async (request) => {
    if (request.headers.get("authorization") !== `Bearer ${token}`) return refuse("WRONGPASS invalid password", 401);
    const body = await request.text();
    if (Buffer.byteLength(body) > UPSTASH_MAX_BYTES) return refuse("ERR max request size exceeded", 413);

    const run = async (command: unknown[]): Promise<{ result?: unknown; error?: string }> => {
      const [name = "", ...args] = command.map(String);
      if (!/^(get|exists)$/i.test(name)) onWrite();
      return engine.command(name, ...args).then(
        (result) => ({ result: request.headers.has("upstash-encoding") ? inBase64(result) : result }),
        (error) => ({ error: messageOf(error) }),
      );
    };
    const path = new URL(request.url).pathname.split("/").filter(Boolean).map(decodeURIComponent);
    const answer =
      path[0] === "pipeline"
        ? await Array.fromAsync(JSON.parse(body) as unknown[][], run)
        : await run(path.length ? [...path, ...(body ? [body] : [])] : JSON.parse(body));
    const text = JSON.stringify(answer);
    if (Buffer.byteLength(text) > UPSTASH_MAX_BYTES) return refuse("ERR max response size exceeded", 413);
    return new Response(text, {
      status: "error" in answer ? 400 : 200,
      headers: { "content-type": "application/json" },
    });
  };
}
