import { createRoute, type OpenAPIHono } from "@hono/zod-openapi";
import * as z from "zod";
import type { Host } from "../runtime/host.ts";
import { parseExactly } from "../runtime/json.ts";
import type { Postgres } from "../runtime/postgres.ts";
import type { Publish } from "../runtime/transport.ts";
import { droppedItem, offeredBatch } from "../suggestions/scanning/batch.ts";
import { takeLateResult } from "../suggestions/scanning/late-result.ts";
import { json, refusals } from "./contract.ts";

/** Any object passes, so that the cost of a malformed answer is still recorded. `takeLateResult` checks the rest. */
const lateAnswer = z.object({
  items: z.unknown().optional().describe("The suggestions, as a list. It may be left out if there is an `error`"),
  notes: z.unknown().optional().describe("Text that is stored with the suggestions"),
  error: z.unknown().optional().describe("Why the scan failed"),
  cost_usd: offeredBatch.shape.cost_usd,
});

export function scanRoutes(app: OpenAPIHono, host: Host, db: Postgres, publish: Publish): void {
  app.openapi(
    createRoute({
      method: "post",
      path: "/scans/{id}/result",
      summary:
        "Post the result of a scan for which the agent answered 202. Takes the API's token, or the scan's own `result_token`.",
      request: {
        params: z.object({ id: z.guid() }),
        body: { required: true, ...json("The suggestions, or an error", lateAnswer) },
      },
      responses: {
        200: json("Stored", z.object({ suggestion_count: z.int(), dropped: z.array(droppedItem) })),
        ...refusals({
          404: "There is no such scan",
          409: "The scan has its outcome already, or a later scan of its project has started",
          413: "The body is too large",
          422: "No item is valid; the scan is recorded as failed",
        }),
      },
    }),
    async (c) => {
      // Parsed again, so that an item's `data` keeps the digits of its large integers.
      const answer = lateAnswer.parse(parseExactly(await c.req.text()));
      const receipt = await takeLateResult({ host, db, publish }, c.req.valid("param").id, answer);
      return c.json(receipt, 200);
    },
  );
}
