import { createRoute, type OpenAPIHono } from "@hono/zod-openapi";
import * as z from "zod";
import { InputError } from "../runtime/errors.ts";
import { parseExactly } from "../runtime/json.ts";
import type { Postgres } from "../runtime/postgres.ts";
import { hasRedis } from "../runtime/redis.ts";
import { readPage } from "../warming/select/browse.ts";
import { type Cache, fetchManifest } from "../warming/select/redis-copy.ts";
import { json, pageLimit, refusals } from "./contract.ts";

const page = z.object({
  selected_at: z.string().nullable(),
  expires_at: z.string().nullable(),
  total: z.int(),
  selection: z.array(
    z.object({ project_id: z.string(), shape_id: z.string(), rank: z.int(), demand: z.int(), query: z.unknown() }),
  ),
  next_cursor: z.string().nullable(),
});

export function selectionRoutes(app: OpenAPIHono, db: Postgres, cache: Cache): void {
  app.openapi(
    createRoute({
      method: "get",
      path: "/warming/selection",
      summary:
        "List the queries that are selected for warming, project by project. If Redis holds no selection, `selected_at` is null.",
      request: {
        query: z.object({
          limit: pageLimit,
          cursor: z
            .string()
            .regex(/^[0-9a-f-]{36}\.\d{1,7}$/, "must be the `next_cursor` of an earlier page")
            .optional(),
        }),
      },
      responses: {
        200: json("A page", page),
        ...refusals({ 409: "The selection has been replaced; start again without a cursor" }),
      },
    }),
    async (c) => {
      const { limit, cursor } = c.req.valid("query");
      const manifest = hasRedis(cache.host.env) ? await fetchManifest(cache) : undefined;
      const [id = manifest?.id, offset = 0] = cursor?.split(".") ?? [];
      if (id !== manifest?.id)
        throw new InputError("cursor: that selection has been replaced. Start again without a cursor.", 409);
      if (!manifest)
        return c.json({ selected_at: null, expires_at: null, total: 0, selection: [], next_cursor: null }, 200);

      const { entries, next } = await readPage(db, cache, manifest, Number(offset), limit);
      return c.json(
        {
          selected_at: manifest.selected_at,
          expires_at: manifest.expires_at,
          total: manifest.shapes,
          selection: entries.map((entry) => ({ ...entry, query: parseExactly(entry.query) })),
          next_cursor: next < manifest.shapes ? `${manifest.id}.${next}` : null,
        },
        200,
      );
    },
  );
}
