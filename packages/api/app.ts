import { OpenAPIHono } from "@hono/zod-openapi";
import { bodyLimit } from "hono/body-limit";
import { HTTPException } from "hono/http-exception";
import { connectBus } from "../runtime/bus.ts";
import { describeIssues, InputError, LimitError, messageOf, ServiceError } from "../runtime/errors.ts";
import type { Host } from "../runtime/host.ts";
import { connectPostgres } from "../runtime/postgres.ts";
import { connectQueue } from "../runtime/queue.ts";
import { MAX_BATCH_BYTES } from "../suggestions/scanning/batch.ts";
import { connectCache } from "../warming/select/redis-copy.ts";
import { requireToken } from "./auth.ts";
import { projectRoutes } from "./projects.ts";
import { scanRoutes } from "./scans.ts";
import { selectionRoutes } from "./selection.ts";
import { suggestionRoutes } from "./suggestions.ts";
import { warmRoutes } from "./warms.ts";

/** Lambda takes 6 MB a request, with its envelope. */
const MAX_BODY_BYTES = 4_000_000;

export function createApi(host: Host): OpenAPIHono {
  const db = connectPostgres(host.env);
  const app = new OpenAPIHono({
    defaultHook: (result) => {
      if (!result.success) throw new InputError(describeIssues(result.error));
    },
  });
  const limit = (maxSize: number): ReturnType<typeof bodyLimit> =>
    bodyLimit({
      maxSize,
      onError: () => {
        throw new InputError(`body: must be at most ${maxSize} bytes`, 413);
      },
    });

  app.use(requireToken(host, db));
  app.use("/scans/*", limit(MAX_BATCH_BYTES));
  app.use(limit(MAX_BODY_BYTES));
  projectRoutes(app, host, db);
  suggestionRoutes(app, { host, db, scans: connectQueue(host, "scan") });
  scanRoutes(app, host, db, connectBus(host));
  selectionRoutes(app, db, connectCache(host));
  warmRoutes(app, host);

  app.openAPIRegistry.registerComponent("securitySchemes", "bearer", { type: "http", scheme: "bearer" });
  app.doc31("/openapi.json", {
    openapi: "3.1.0",
    info: { title: "Forerunner", version: "1" },
    security: [{ bearer: [] }],
  });

  app.notFound((c) => c.json({ error: "There is no such route. GET /openapi.json lists them." }, 404));
  app.onError((error, c) => {
    if (error instanceof LimitError) c.header("Retry-After", String(error.retryAfterSeconds));
    if (error instanceof InputError) return c.json({ error: error.message }, error.status);
    if (error instanceof HTTPException) {
      const problem = error.status === 415 ? "content-type: must be application/json" : `body: ${error.message}`;
      return c.json({ error: problem }, error.status);
    }
    host.count("RequestsFailed");
    host.log("error", "request failed", { method: c.req.method, error: messageOf(error) });
    return error instanceof ServiceError
      ? c.json({ error: error.message }, 503)
      : c.json({ error: "Internal error." }, 500);
  });
  return app;
}
