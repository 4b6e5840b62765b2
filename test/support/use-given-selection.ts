import { randomUUID } from "node:crypto";
import { beforeEach } from "vitest";
import { epochSeconds, plus, SECOND } from "../../packages/runtime/time.ts";
import { readSettings } from "../../packages/settings/store.ts";
import { learn } from "../../packages/warming/forecast/learn.ts";
import { connectSelecting, fingerprint } from "../../packages/warming/select/make-selection.ts";
import { packShapes, spooled } from "../../packages/warming/select/pieces.ts";
import { publishSelection } from "../../packages/warming/select/redis-copy.ts";
import { range } from "./random.ts";
import type { World } from "./world.ts";

const TTL_SECONDS = 604_800;

/**
 * For tests of sending, which would otherwise spend most of their time reading a log. It puts a selection straight into
 * the cache, and takes ClickHouse away. In each project shape 0 has the most demand, and `more` adds to that of all.
 */
export function useGivenSelection(world: World) {
  let shapes = [];
  beforeEach(async () => {
    shapes = [];
    world.isClickHouseDown = true;
    await world.set({ WEB_ANALYTICS_WARMING_SELECTION_TTL_SECONDS: TTL_SECONDS });
  });

  return async (projects: unknown, count: number, { more = 0, ms = 0, ...fields } = {}) => {
    for (const project_id of [projects].flat().map(String)) {
      for (const n of range(count)) {
        const [id, demand] = [`${project_id} ${n}`, (n ? 2 : 3) + more];
        const query = JSON.stringify({ kind: "WebQ", ...fields, n });
        const variants = [
          {
            variant_id: id,
            demand,
            query,
            history: { asked: [], warmed: [], computed: [[epochSeconds(world.time) - 7200, ms]] },
          },
        ];
        shapes.push({
          project_id,
          project_asked: [],
          shape_id: id,
          rank: shapes.length + 1,
          place: n + 1,
          demand,
          variants,
        });
      }
    }
    const { log, cache } = connectSelecting(world.host);
    const { manifest, spool } = await spooled("scan", async (into) => ({
      id: randomUUID(),
      scope: log.scope,
      fingerprint: fingerprint(log, await readSettings(world.db)),
      selected_at: world.time.toISOString(),
      read_at: world.time.toISOString(),
      expires_at: plus(world.time, TTL_SECONDS * SECOND).toISOString(),
      model: learn({ sample: [], hitsSeen: false }, epochSeconds(world.time), 3600),
      ...(await packShapes(shapes, into)),
    }));
    await using _ = spool;
    await publishSelection(cache, manifest, spool);
  };
}
