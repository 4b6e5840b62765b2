import { createRoute, type OpenAPIHono } from "@hono/zod-openapi";
import * as z from "zod";
import { attemptAll } from "../runtime/errors.ts";
import type { Host } from "../runtime/host.ts";
import type { Postgres } from "../runtime/postgres.ts";
import { deleteProject } from "../suggestions/projects/projects.ts";
import { projectInput, upsertProjects } from "../suggestions/projects/upsert.ts";
import { noteDeletion } from "../warming/ingest/deleted.ts";
import { forgetProject } from "../warming/send/variants.ts";
import { json, NO_PROJECT, projectPath, refusals } from "./contract.ts";

export function projectRoutes(app: OpenAPIHono, host: Host, db: Postgres): void {
  app.openapi(
    createRoute({
      method: "put",
      path: "/projects",
      summary: "Upsert projects, all or nothing. A key that is absent keeps its stored value.",
      request: { body: { required: true, ...json("The projects", z.array(projectInput)) } },
      responses: {
        200: json("Stored", z.object({ upserted: z.int() })),
        ...refusals({ 413: "The body is too large" }),
      },
    }),
    async (c) => {
      const projects = c.req.valid("json").map((project, place) => ({ project, place }));
      return c.json({ upserted: await upsertProjects(db, projects, "index", host.now()) }, 200);
    },
  );

  app.openapi(
    createRoute({
      method: "delete",
      path: "/projects/{id}",
      summary: "Remove a project and all that is stored about it.",
      request: { params: projectPath },
      responses: { 204: { description: "Removed" }, ...refusals({ ...NO_PROJECT, 409: "It has children" }) },
    }),
    async (c) => {
      const { id } = c.req.valid("param");
      // Warming knows projects by their queries, so it must forget even one that was never registered.
      await noteDeletion(db, id, host.now());
      await attemptAll(
        () => deleteProject(db, id),
        () => forgetProject(db, id),
      );
      return c.body(null, 204);
    },
  );
}
