import { createRoute, type OpenAPIHono } from "@hono/zod-openapi";
import * as z from "zod";
import { attemptAll } from "../runtime/errors.ts";
import type { Host } from "../runtime/host.ts";
import { projectId } from "../runtime/ids.ts";
import type { Postgres } from "../runtime/postgres.ts";
import { readSettings } from "../settings/store.ts";
import { deleteProject } from "../suggestions/projects/projects.ts";
import { projectInput, upsertProjects } from "../suggestions/projects/upsert.ts";
import { listedProject, listProjects } from "../suggestions/scanning/project-list.ts";
import { noteDeletion } from "../warming/ingest/deleted.ts";
import { forgetProject } from "../warming/send/variants.ts";
import { json, NO_PROJECT, pageLimit, projectPath, refusals } from "./contract.ts";

/** An id may hold any character, and a cursor must go into a URL as it is. */
function cursorAfter(id: string): string {
  return Buffer.from(id).toString("base64url");
}

function idIn(cursor: string): string {
  return Buffer.from(cursor, "base64url").toString();
}

const listing = z.object({
  limit: pageLimit,
  cursor: z
    .string()
    .refine(
      (text) => cursorAfter(idIn(text)) === text && projectId.safeParse(idIn(text)).success,
      "must be the `next_cursor` of an earlier page",
    )
    .optional(),
  status: listedProject.shape.status.optional(),
});

export function projectRoutes(app: OpenAPIHono, host: Host, db: Postgres): void {
  app.openapi(
    createRoute({
      method: "get",
      path: "/projects",
      summary: "List the registered projects in order of id. One with a `parent_id` shows its parent's status.",
      request: { query: listing },
      responses: {
        200: json("A page", z.object({ projects: z.array(listedProject), next_cursor: z.string().nullable() })),
        ...refusals({}),
      },
    }),
    async (c) => {
      const { limit, cursor = "", status } = c.req.valid("query");
      // One more than the page shows whether another follows.
      const wanted = { after: idIn(cursor), limit: limit + 1, status };
      const found = await listProjects(db, wanted, await readSettings(db), host.now());
      const last = found.length > limit ? found[limit - 1] : undefined;
      return c.json({ projects: found.slice(0, limit), next_cursor: last ? cursorAfter(last.id) : null }, 200);
    },
  );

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
      responses: {
        204: { description: "Removed" },
        ...refusals({ ...NO_PROJECT, 409: "Other projects have it as their `parent_id`" }),
      },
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
