// Looks into the cached selection. Nothing here scans.
import { type Cache, type Manifest, readPiece } from "./cache.ts";
import type { Shape } from "./shape.ts";

/** Up to `limit` shapes from `offset` on. A page stays within one piece, which bounds its size. */
export async function readPage(cache: Cache, selection: Manifest, offset: number, limit: number): Promise<Shape[]> {
  let start = offset;
  for (const [index, piece] of selection.pieces.entries()) {
    if (start < piece.shapes) return (await readPiece(cache, selection, index)).slice(start, start + limit);
    start -= piece.shapes;
  }
  return [];
}

export async function readProjectShapes(cache: Cache, selection: Manifest, project: string): Promise<Shape[]> {
  // ClickHouse ordered the projects by their bytes.
  const compare = (other: string): number => Buffer.compare(Buffer.from(project), Buffer.from(other));
  const shapes: Shape[][] = [];
  for (const [index, piece] of selection.pieces.entries()) {
    if (compare(piece.first_project) < 0 || compare(piece.last_project) > 0) continue;
    shapes.push((await readPiece(cache, selection, index)).filter((shape) => shape.project_id === project));
  }
  return shapes.flat();
}
