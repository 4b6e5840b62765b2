import { createRoute, type OpenAPIHono } from "@hono/zod-openapi";
import * as z from "zod";
import { describeIssues, InputError } from "../runtime/errors.ts";
import type { Host } from "../runtime/host.ts";
import { jsonOrUndefined } from "../runtime/json.ts";
import { connectPostgres, WARMING_TERMS } from "../runtime/postgres.ts";
import { connectQueue } from "../runtime/queue.ts";
import { readRequest, requestTotals } from "../warming/payoff/totals.ts";
import type { WarmOptions } from "../warming/send/requests.ts";
import { requestWarms, warmOptions } from "../warming/send/requests.ts";
import { json, projectPath, refusals } from "./contract.ts";

/** Reads the body as JSON whatever its content type. Hono would ignore an optional body of another type, and so lose a `force`. */
function parseOptions(body: string): WarmOptions {
  const value = body.trim() ? jsonOrUndefined(body) : {};
  if (value === undefined) throw new InputError("body: must be JSON, or empty");
  const { data, error } = warmOptions.safeParse(value);
  if (error) throw new InputError(describeIssues(error));
  return data;
}

export function warmRoutes(app: OpenAPIHono, host: Host): void {
  const asking = { host, db: connectPostgres(host.env, WARMING_TERMS), warm: connectQueue(host, "warm") };

  app.openAPIRegistry.registerPath({
    method: "post",
    path: "/projects/{id}/warm",
    summary: "Warm the project's likeliest queries now. It need not be registered.",
    request: { params: projectPath, body: { required: false, ...json("The options", warmOptions) } },
    responses: {
      202: json(
        "Queued. If the project already has a request waiting, this is merged into it and gets its id",
        z.object({ id: z.string() }),
      ),
      ...refusals({
        403: "Warming is off, or the project is blocklisted",
        404: "The project was deleted",
        429: "A limit of this hour is reached. Retry-After gives the seconds until the next hour",
      }),
    },
  });
  app.post("/projects/:id/warm", async (c) => {
    const { data: path, error } = projectPath.safeParse(c.req.param());
    if (error) throw new InputError(describeIssues(error));
    return c.json({ id: await requestWarms(asking, path.id, parseOptions(await c.req.text())) }, 202);
  });

  app.openapi(
    createRoute({
      method: "get",
      path: "/warms/{id}",
      summary: "What became of a request's warms. An id is kept for a day.",
      request: { params: z.object({ id: z.guid() }) },
      responses: { 200: json("Its outcomes so far", requestTotals), ...refusals({ 404: "There is no such request" }) },
    }),
    async (c) => c.json(await readRequest(asking.db, c.req.valid("param").id, host.now()), 200),
  );
}
