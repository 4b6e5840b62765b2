// Demand that is put straight into the store, for tests of what follows the ingest. The embedded ClickHouse is slow to
// plan a read of the log. A test of sending can use `useGivenSelection` instead.

import { digest } from "../../packages/runtime/hash.ts";
import { epochSeconds } from "../../packages/runtime/time.ts";
import { inDays, KIND } from "../../packages/warming/ingest/demand.ts";
import { PROJECT_LIMITS } from "../../packages/warming/ingest/limits.ts";
import { connectStore } from "../../packages/warming/ingest/store.ts";
import { storeDemand } from "../../packages/warming/ingest/write.ts";
import { range } from "./random.ts";
import type { World } from "./world.ts";

/** Gives each project the queries `{kind: "WebQ", n}`, last computed `ago` seconds back. The lower `n`, the more demand. */
export function storeQueries(world: World, projects: unknown, count: number, { ms = 1000, ago = 7200 } = {}) {
  const time = epochSeconds(world.time) - ago;
  const demand = [projects].flat().map((project) => {
    const texts = new Map(
      range(count).map((n) => [
        BigInt(`0x${digest(`${project} ${n}`)}`).toString(),
        JSON.stringify({ kind: "WebQ", n }),
      ]),
    );
    const queries = [...texts.keys()].flatMap((id, n) => {
      const entries = [{ kind: KIND.computed, first: time, last: time, count: 1 + count - n, ms }];
      return inDays({ variant_id: id, shape_id: id, text_id: id, dates: [], entries });
    });
    return { project_id: String(project), texts, queries };
  });
  return storeDemand(connectStore(world.host.env), PROJECT_LIMITS, demand);
}
