// Looks into the cached selection. Nothing here reads the log.

import type { Postgres } from "../../runtime/postgres.ts";
import { barredProjects } from "../ingest/deleted.ts";
import { readWarmingSettings } from "../settings.ts";
import type { Manifest } from "./pieces.ts";
import { unpack } from "./pieces.ts";
import type { Cache } from "./redis-copy.ts";
import { fetchPiece } from "./redis-copy.ts";
import type { ListedShape, SelectedProject } from "./shape.ts";
import { listShapes } from "./shape.ts";

/**
 * Up to `limit` entries from `offset` on, and where the next page starts. A page stays within one piece, which bounds
 * its size. Projects that were deleted or blocklisted since the selection was made are left out.
 */
export async function readPage(
  db: Postgres,
  cache: Cache,
  selection: Manifest,
  offset: number,
  limit: number,
): Promise<{ entries: ListedShape[]; next: number }> {
  let start = offset;
  for (const [index, piece] of selection.pieces.entries()) {
    if (start < piece.shapes) {
      const page = unpack(await fetchPiece(cache, selection, index), selection, cache.host.now())
        .flatMap(listShapes)
        .slice(start, start + limit);
      const barred = await barredProjects(db, await readWarmingSettings(db));
      return { entries: page.filter(({ project_id }) => !barred.has(project_id)), next: offset + page.length };
    }
    start -= piece.shapes;
  }
  return { entries: [], next: offset };
}

export async function readProject(cache: Cache, selection: Manifest, id: string): Promise<SelectedProject> {
  // The projects are in the order of their bytes.
  const compare = (other: string): number => Buffer.compare(Buffer.from(id), Buffer.from(other));
  const parts: SelectedProject[] = [];
  for (const [index, piece] of selection.pieces.entries()) {
    if (compare(piece.first_project) < 0 || compare(piece.last_project) > 0) continue;
    parts.push(
      ...unpack(await fetchPiece(cache, selection, index), selection, cache.host.now()).filter(
        ({ project_id }) => project_id === id,
      ),
    );
  }
  return { project_id: id, asked: parts[0]?.asked ?? [], shapes: parts.flatMap(({ shapes }) => shapes) };
}
