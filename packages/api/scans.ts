import { createRoute, type OpenAPIHono } from "@hono/zod-openapi";
import sql from "sql-template-tag";
import * as z from "zod";
import type { Publish } from "../runtime/bus.ts";
import { InputError, messageOf } from "../runtime/errors.ts";
import type { Host } from "../runtime/host.ts";
import type { Postgres } from "../runtime/postgres.ts";
import { publishRuns } from "../suggestions/outcomes/outbox.ts";
import { judgeBatch, offeredBatch } from "../suggestions/scanning/batch.ts";
import { expireScans, finishScan, scanCredential } from "../suggestions/scanning/scans.ts";
import { json, refusals } from "./contract.ts";

export function scanRoutes(app: OpenAPIHono, host: Host, db: Postgres, publish: Publish): void {
  app.openapi(
    createRoute({
      method: "post",
      path: "/scans/{id}/result",
      summary: "An agent's late answer. Takes the API's token, or the scan's own `result_token`.",
      request: { params: z.object({ id: z.guid() }), body: { required: true, ...json("The batch", offeredBatch) } },
      responses: {
        200: json("Stored", z.object({ suggestion_count: z.int() })),
        ...refusals({
          404: "There is no such scan",
          409: "The scan has its outcome already, or has expired",
          413: "The body is too large",
          422: "No item is valid; the scan is recorded as failed",
        }),
      },
    }),
    async (c) => {
      const { id } = c.req.valid("param");
      if (!(await scanCredential(db, id))) throw new InputError("There is no such scan.", 404);
      const result = judgeBatch(c.req.valid("json"));
      const taken = await finishScan(host, db, id, result);
      if (!taken) await expireScans(host, db, sql`id = ${id}`);
      await publishRuns(db, publish, sql`id = ${id}`).catch((error) =>
        host.log("warn", "event left for the sweep to publish", { scan: id, error: messageOf(error) }),
      );
      if (!taken) throw new InputError("The scan has its outcome already, or its claim has expired.", 409);
      if ("failure" in result) throw new InputError(result.failure, 422);
      return c.json({ suggestion_count: result.items.length }, 200);
    },
  );
}
