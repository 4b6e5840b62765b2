import { createRoute, type OpenAPIHono } from "@hono/zod-openapi";
import * as z from "zod";
import { readSettings } from "../settings/store.ts";
import { recordView } from "../suggestions/projects/views.ts";
import { skillName } from "../suggestions/scanning/batch.ts";
import { requestRefresh } from "../suggestions/scanning/refresh.ts";
import { hideSuggestion, markStale, readSuggestions, suggestions } from "../suggestions/scanning/suggestions.ts";
import { json, NO_PROJECT, projectPath, refusals } from "./contract.ts";

export function suggestionRoutes(app: OpenAPIHono, services: Parameters<typeof requestRefresh>[0]): void {
  const { host, db } = services;
  app.openapi(
    createRoute({
      method: "get",
      path: "/projects/{id}/suggestions",
      summary: "The project's status and suggestions. For one with a `parent_id`, those of its parent.",
      request: { params: projectPath },
      responses: { 200: json("The suggestions", suggestions), ...refusals(NO_PROJECT) },
    }),
    async (c) => c.json(await readSuggestions(db, c.req.valid("param").id, await readSettings(db), host.now()), 200),
  );

  app.openapi(
    createRoute({
      method: "post",
      path: "/projects/{id}/suggestions/refresh",
      summary: "Scan now, with no activity check.",
      request: { params: projectPath },
      responses: {
        202: json("Queued", z.object({ scan_id: z.string() })),
        ...refusals({
          ...NO_PROJECT,
          403: "Scans are off, or the project is not `ai_approved`, or it is on `team_blocklist`",
          409: "A check or scan of this project is already running",
          429: "A limit is reached: 3 refreshes of this project in 24 hours, `max_manual_scans_per_day` or `daily_budget_usd`",
        }),
      },
    }),
    async (c) => c.json({ scan_id: await requestRefresh(services, c.req.valid("param").id) }, 202),
  );

  app.openapi(
    createRoute({
      method: "post",
      path: "/projects/{id}/suggestions/stale",
      summary: "Say that the project's monitors have changed, so that its suggestions may be out of date.",
      request: { params: projectPath },
      responses: { 204: { description: "Noted" }, ...refusals(NO_PROJECT) },
    }),
    async (c) => {
      await markStale(db, c.req.valid("param").id);
      return c.body(null, 204);
    },
  );

  app.openapi(
    createRoute({
      method: "post",
      path: "/projects/{id}/suggestions/seen",
      summary: "Say that someone opened the page that shows the suggestions, even if there were none.",
      request: { params: projectPath },
      responses: { 204: { description: "Noted" }, ...refusals(NO_PROJECT) },
    }),
    async (c) => {
      await recordView(db, c.req.valid("param").id, host.now());
      return c.body(null, 204);
    },
  );

  for (const action of ["dismiss", "accept"] as const) {
    app.openapi(
      createRoute({
        method: "post",
        path: `/projects/{id}/suggestions/{item}/${action}`,
        summary: `Hide the suggestion, also from the results of later scans${action === "accept" ? ", and count it as accepted" : ""}.`,
        request: { params: projectPath.extend({ item: skillName }) },
        responses: { 204: { description: "Hidden" }, ...refusals({ 404: "There is no such project or item" }) },
      }),
      async (c) => {
        const { id, item } = c.req.valid("param");
        await hideSuggestion(db, id, item, action, host.now());
        return c.body(null, 204);
      },
    );
  }
}
