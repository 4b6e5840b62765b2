// The small made-up fleet that `try` shows when it is given no data.

import { DAY, floorTo } from "../../../runtime/time.ts";
import { type ProjectInput, upsertProjects } from "../../../suggestions/projects/upsert.ts";
import { deletedProjects } from "../../../warming/ingest/deleted.ts";
import { type EventRow, insertEvents, insertLog } from "../clickhouse-tables.ts";
import type { Stack } from "../stack.ts";
import { sampleLog } from "./log.ts";

/** An event name, how many come each day, and the first and last of those days, counted back from today. */
type Stream = [name: string, perDay: number, from: number, to: number];

const FLEET: [ProjectInput, ...Stream[]][] = [
  [{ id: "1", name: "Shop" }, ["$pageview", 400, 13, 0], ["Order Completed", 25, 13, 0]],
  [
    { id: "2", name: "SaaS" },
    ["report_opened", 120, 13, 0],
    ["user_signed_up", 6, 13, 0],
    ["export_finished", 30, 13, 6],
  ],
  [{ id: "3", name: "Mobile app" }, ["screen_viewed", 15, 9, 0], ["$exception", 90, 4, 0]],
  [{ id: "4", name: "Blog" }, ["$pageview", 4, 13, 0]],
  [{ id: "5", name: "Launch day" }, ["$pageview", 900, 6, 5]],
  [{ id: "6", name: "SDK test" }, ["test_event", 6, 3, 2]],
  [{ id: "7", name: "Abandoned" }, ["$pageview", 300, 40, 30]],
  [{ id: "8", name: "Docs site" }, ["$pageview", 2, 1, 1]],
  [{ id: "9", name: "Docs site, production", parent_id: "8" }, ["$pageview", 60, 13, 0]],
];

export async function loadSampleFleet({ host, db, embedded }: Stack): Promise<void> {
  if (!embedded) throw new Error("The sample needs the embedded ClickHouse.");
  const now = host.now();
  const today = floorTo(now, DAY).getTime();
  const events = FLEET.flatMap(([{ id }, ...streams]) =>
    streams.flatMap(([name, perDay, from, to]) =>
      Array.from({ length: perDay * (from - to + 1) }, (_, n): EventRow => {
        const start = today - (from - Math.floor(n / perDay)) * DAY;
        return [id, start + Math.floor(((n % perDay) / perDay) * Math.min(DAY, now.getTime() - start)), name];
      }),
    ),
  );
  await insertEvents(embedded.database, [events]);
  await insertLog(embedded.database, embedded.queryLog, [sampleLog(now)]);
  // A local stack may be started with --sample again, and that must not undo a deletion.
  const deleted = await deletedProjects(db);
  const projects = FLEET.map(([project], place) => ({ place, project: { ...project, ai_approved: true } })).filter(
    ({ project }) => !deleted.includes(project.id) && !deleted.includes(project.parent_id ?? ""),
  );
  await upsertProjects(db, projects, "index", now);
}
