import { hash, timingSafeEqual } from "node:crypto";
import type { MiddlewareHandler } from "hono";
import * as z from "zod";
import type { Host } from "../runtime/host.ts";
import type { Postgres } from "../runtime/postgres.ts";
import { resultCredential } from "../suggestions/scanning/late-result.ts";

function matches(given: string, secret: string | undefined): boolean {
  return secret !== undefined && timingSafeEqual(hash("sha256", given, "buffer"), hash("sha256", secret, "buffer"));
}

/**
 * Accepts the API's token on every route, and a scan's `result_token` only for posting that scan's result. If
 * FORERUNNER_TOKEN is not set, every request is refused.
 */
export function requireToken(host: Host, db: Postgres): MiddlewareHandler {
  const token = host.env.FORERUNNER_TOKEN?.trim();
  return async (c, next) => {
    const given = /^Bearer +(.+)$/i.exec(c.req.header("authorization") ?? "")?.[1];
    const scan = z.guid().safeParse(c.req.method === "POST" && /^\/scans\/([^/]+)\/result$/.exec(c.req.path)?.[1]).data;
    if (token && given && (matches(given, token) || (scan && matches(given, await resultCredential(host, db, scan)))))
      return next();
    return c.json({ error: "authorization: a valid bearer token is needed" }, 401, { "www-authenticate": "Bearer" });
  };
}
