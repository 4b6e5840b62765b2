// What the log shows of the application's cache. It is gathered from the selection's own read, and kept in Postgres.

import sql from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../../runtime/postgres.ts";
import type { Profile } from "../../application/profile.ts";
import { PASS_PERIOD } from "../timing.ts";
import { DOUBTS, ttlShownBy } from "./edge.ts";
import { entryOf, freshEntries } from "./entries.ts";
import type { Computed, Gap } from "./gaps.ts";
import { gapsOf } from "./gaps.ts";

/** No more gaps are taken from a project that has this many, so that none outweighs the others, and memory stays bounded. */
const GAPS_A_PROJECT = 500;
/**
 * A server may leave fast queries out of its log, or sample them, and a few hits then survive. So hits count as logged
 * only if they are this share of the requests for the average variant that is asked for more than once.
 */
const BELIEVABLE_HITS = 0.05;

const observation = z.object({
  observed_at: z.iso.datetime(),
  logs_hits: z.boolean(),
  entries: z.array(
    z.object({
      when: z.string(),
      requests: z.number(),
      /** The last TTL that the log clearly showed, if any. Release 0.5.0 stored 0 for "no cache", which is no TTL. */
      shows: z
        .number()
        .nullable()
        .transform((seconds) => seconds || null),
      shown_at: z.iso.datetime().nullable(),
      /** Why the log could not tell this time, if it could not. */
      doubt: z.enum(DOUBTS).nullable(),
    }),
  ),
});
export type Observation = z.infer<typeof observation>;

/** What a read of the log has found so far, in its sample of projects. */
export interface Evidence {
  profile: Profile;
  /** When the application said that a project's data had changed. */
  changesOf(project: string): number[];
  /** For each variant that was asked for more than once, the share of its requests that were hits. */
  hitShares: { sum: number; count: number };
  entries: { when: string; requests: number; gaps: Map<string, Gap[]> }[];
}

export function noEvidence(profile: Profile, changesOf: Evidence["changesOf"] = () => []): Evidence {
  const entries = freshEntries(profile).map(({ when }) => ({ when, requests: 0, gaps: new Map() }));
  return { profile, changesOf, hitShares: { sum: 0, count: 0 }, entries };
}

export function noteHits({ hitShares }: Evidence, hits: number, requests: number): void {
  if (requests < 2) return;
  hitShares.sum += hits / requests;
  hitShares.count++;
}

export function noteComputations(
  { profile, changesOf, entries }: Evidence,
  project: string,
  { query, demand, dated_on }: { query: string; demand: number; dated_on: number },
  computations: Computed[],
): void {
  const entry = entries[entryOf(profile, project, query)] as Evidence["entries"][number];
  entry.requests += demand;
  const gaps = entry.gaps.get(project) ?? [];
  if (gaps.length < GAPS_A_PROJECT)
    entry.gaps.set(project, gaps.concat(gapsOf(computations, dated_on > 0, changesOf(project))));
}

/**
 * The TTL is inferred from cache misses. Warming removes most misses, so the TTL that was found `earlier` is kept until
 * new misses show another. A TTL under an hour is not kept: it reduces warming, so the log must go on showing it.
 */
export function conclude({ hitShares, entries }: Evidence, now: Date, earlier: Observation | undefined): Observation {
  return {
    observed_at: now.toISOString(),
    logs_hits: hitShares.count > 0 && hitShares.sum / hitShares.count >= BELIEVABLE_HITS,
    entries: entries.map(({ when, requests, gaps }) => {
      const { shows, doubt } = ttlShownBy([...gaps.values()]);
      if (shows !== null) return { when, requests, shows, shown_at: now.toISOString(), doubt };
      const before = earlier?.entries.find((entry) => entry.when === when && (entry.shows ?? 0) >= PASS_PERIOD);
      return { when, requests, shows: before?.shows ?? null, shown_at: before?.shown_at ?? null, doubt };
    }),
  };
}

export async function readObservation(db: Postgres): Promise<Observation | undefined> {
  const [row] = await db.rows(z.object({ observation }), sql`select observation from cache_observation`);
  return row?.observation;
}

export function storeObservation(db: Postgres, found: Observation): Promise<void> {
  return db.run(sql`
    insert into cache_observation (observation) values (${JSON.stringify(found)})
    on conflict (is_only_row) do update set observation = excluded.observation`);
}

/** For when the log is replaced by another. */
export function forgetObservation(db: Postgres): Promise<void> {
  return db.run(sql`delete from cache_observation`);
}
