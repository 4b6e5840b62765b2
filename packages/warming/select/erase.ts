import { hasRedis } from "../../runtime/redis.ts";
import { HOUR, plus, SECOND } from "../../runtime/time.ts";
import { TIMEOUT_SECONDS } from "../../runtime/topology.ts";
import { noteErased, unerasedDeletions } from "../ingest/deleted.ts";
import type { Selecting } from "./make-selection.ts";
import { fetchManifest, forgetSelection } from "./redis-copy.ts";

/** Erasing drops the whole cached selection, so deletions are gathered for this long. Until then, every reader leaves them out. */
const GATHERING_TIME = 12 * HOUR;
/** A selection that began before a deletion may write the project's queries for this long after it. */
const LONGEST_READ = TIMEOUT_SECONDS.selector * SECOND;

/** Removes deleted projects' queries from Redis. */
export async function eraseDeleted({ host, db, cache }: Selecting): Promise<void> {
  const before = plus(host.now(), -LONGEST_READ);
  const deletions = await unerasedDeletions(db, before);
  const [oldest, latest] = [deletions[0], deletions.at(-1)];
  if (!oldest || !latest || oldest.deleted_at > plus(host.now(), -GATHERING_TIME)) return;

  const ids = deletions.map(({ project_id }) => project_id);
  if (hasRedis(host.env)) {
    const cached = await fetchManifest(cache);
    if (!cached || new Date(cached.read_at) <= latest.deleted_at) await forgetSelection(cache);
  }
  await noteErased(db, ids, before);
  host.log("info", "deleted projects erased", { projects: ids.length });
}
