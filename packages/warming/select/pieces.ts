// A selection is kept as compressed pieces, and a manifest that lists them.

import { gunzipSync, gzipSync } from "node:zlib";
import * as z from "zod";
import { inBatches } from "../../runtime/batches.ts";
import { digest } from "../../runtime/hash.ts";
import type { Spool } from "../../runtime/spool.ts";
import { openSpool } from "../../runtime/spool.ts";
import { epochSeconds } from "../../runtime/time.ts";
import { model } from "../forecast/chance.ts";
import { flawCounts } from "../ingest/flaws.ts";
import type { ChosenShape, SelectedProject } from "./shape.ts";
import { asOf, selectedProject } from "./shape.ts";

/** Before compression. Even text that does not compress stays well inside Upstash's 10 MB a request. */
const PIECE_BYTES = 2_000_000;

export const manifest = z
  .object({
    id: z.uuid(),
    /** `scope` is a hash of the log's table and the profile's tags. `fingerprint` adds the settings that it was made under. */
    scope: z.string(),
    fingerprint: z.string(),
    selected_at: z.iso.datetime(),
    expires_at: z.iso.datetime(),
    /** The histories in it go up to here. */
    read_at: z.iso.datetime(),
    /** The profile's, when it was made. */
    dates: z.array(z.string()).default([]),
    /** Null unless it counted more days than DAYS. */
    memory: z.object({ days: z.number() }).nullable().default(null),
    /** How much of those days the store lacked. If any, the selection expires with its hour. */
    unread_seconds: z.number().default(0),
    flaws: flawCounts.default({}),
    model,
    shapes: z.int(),
    projects: z.int(),
    lowest_demand: z.int().nullable(),
    pieces: z.array(
      z.object({ digest: z.string(), shapes: z.int(), first_project: z.string(), last_project: z.string() }),
    ),
  })
  .refine(({ shapes, pieces }) => shapes === pieces.reduce((sum, piece) => sum + piece.shapes, 0));
export type Manifest = z.infer<typeof manifest>;

type Contents = Pick<Manifest, "shapes" | "projects" | "lowest_demand" | "pieces">;

function sizeOf({ variants, place, project_asked }: ChosenShape): number {
  const own = variants.reduce(
    (sum, { query, history }) =>
      sum + Buffer.byteLength(query) + 11 * (history.asked.length + history.warmed.length) + 200,
    100,
  );
  return own + (place === 1 ? 11 * project_asked.length : 0);
}

/** Packs shapes, which come project by project, into `spool`. */
export async function packShapes(shapes: AsyncIterable<ChosenShape>, spool: Spool): Promise<Contents> {
  const contents: Contents = { shapes: 0, projects: 0, lowest_demand: null, pieces: [] };
  for await (const batch of inBatches(shapes, { bytes: PIECE_BYTES, size: sizeOf })) {
    const projects = [...Map.groupBy(batch, (shape) => shape.project_id)].map(
      ([project_id, some]): SelectedProject => ({
        project_id,
        asked: some[0]?.project_asked ?? [],
        shapes: some.map(({ project_id: _, project_asked: __, ...shape }) => shape),
      }),
    );
    const text = gzipSync(JSON.stringify(projects)).toString("base64");
    await spool.append(text);
    contents.shapes += batch.length;
    contents.projects += batch.filter(({ place }) => place === 1).length;
    contents.lowest_demand = batch.reduce(
      (lowest, { demand }) => Math.min(lowest, demand),
      contents.lowest_demand ?? Infinity,
    );
    contents.pieces.push({
      digest: digest(text),
      shapes: batch.length,
      first_project: batch[0]?.project_id ?? "",
      last_project: batch.at(-1)?.project_id ?? "",
    });
  }
  return contents;
}

/** A piece's projects, with the texts that the application would send at `now`. */
export function unpack(text: string, { dates }: Manifest, now: Date): SelectedProject[] {
  const projects = z.array(selectedProject).parse(JSON.parse(gunzipSync(Buffer.from(text, "base64")).toString()));
  return dates.length ? projects.map((project) => asOf(project, dates, epochSeconds(now))) : projects;
}

/** A whole selection, on disk. "scan" is one that was made for this call. */
export interface Spooled {
  source: "cache" | "scan" | "expired";
  manifest: Manifest;
  spool: Spool;
}

/** Runs `fill` on a new spool, which is closed if that fails. */
export async function spooled(source: Spooled["source"], fill: (spool: Spool) => Promise<Manifest>): Promise<Spooled> {
  const spool = await openSpool();
  try {
    return { source, spool, manifest: await fill(spool) };
  } catch (error) {
    await spool[Symbol.asyncDispose]();
    throw error;
  }
}
