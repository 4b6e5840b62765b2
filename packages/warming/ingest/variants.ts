// From a project's exact queries to its variants. The store knows neither which dates move nor which quick requests
// were hits. Both are decided here, so a profile that gains `dates` keeps all of its history.

import { digest } from "../../runtime/hash.ts";
import { fillHoles, listedHoles, mayMove, offsetOf } from "../application/dates.ts";
import { QUICK_MS, SLOW_MS } from "../forecast/history.ts";
import type { Entry, ProjectDemand, QueryDay } from "./demand.ts";
import { isOfUser, KIND } from "./demand.ts";

export interface AskedVariant extends Pick<QueryDay, "variant_id" | "shape_id" | "text_id" | "dates"> {
  /** If its dates move, the UTC day on which they stood as in `dates`. Otherwise 0. */
  dated_on: number;
  /** In order of time. None is `quick`. */
  entries: Entry[];
  /** What it was made from. */
  days: QueryDay[];
}

/** A request that is far faster than an earlier computation is a hit. So is such a warm, which computed nothing and is dropped. */
function withHitsBySpeed(entries: Entry[]): Entry[] {
  const inOrder = entries.toSorted((a, b) => a.first - b.first || a.kind - b.kind || a.ms - b.ms);
  const slowSince = inOrder.find(({ kind, ms }) => kind !== KIND.hit && ms >= SLOW_MS)?.first ?? Infinity;
  const isHit = ({ first, ms }: Entry): boolean => ms > 0 && ms < QUICK_MS && first >= slowSince;
  return inOrder
    .filter((entry) => isOfUser(entry) || !isHit(entry))
    .map((entry) => (entry.kind === KIND.quick ? { ...entry, kind: isHit(entry) ? KIND.hit : KIND.computed } : entry));
}

function joinDays(variant_id: string, days: QueryDay[], moves: boolean): AskedVariant {
  const { shape_id, text_id, dates, day } = days.reduce((latest, one) => (one.day > latest.day ? one : latest));
  const entries: Entry[] = [];
  for (const one of days) for (const entry of one.entries) entries.push(entry);
  return { variant_id, shape_id, text_id, dates, dated_on: moves ? day : 0, entries: withHitsBySpeed(entries), days };
}

function exactVariants(queries: QueryDay[]): AskedVariant[] {
  return Array.from(
    Map.groupBy(queries, ({ variant_id }) => variant_id),
    ([id, days]) => joinDays(id, days, false),
  );
}

/** The queries with a listed date, grouped by their text and by how far each such date stood from the day of asking. */
function byOffsets({ queries, texts }: ProjectDemand, paths: string[]): [id: string, days: QueryDay[]][] {
  if (!paths.length) return [];
  const dated = Map.groupBy(
    queries.filter(({ dates }) => dates.length),
    ({ text_id }) => text_id,
  );
  return [...dated].flatMap(([text_id, ofText]) => {
    const isListed = listedHoles(texts.get(text_id) ?? "", paths);
    const groups = Map.groupBy(ofText, ({ dates, day }) => {
      const offsets = dates.map((date, place) => (isListed[place] && mayMove(date, day) ? offsetOf(date, day) : date));
      return offsets.some((offset, place) => offset !== dates[place]) ? offsets.join() : "fixed";
    });
    groups.delete("fixed");
    // A variant's id is a 64-bit number, like those that ClickHouse gives to exact queries.
    const idOf = (offsets: string): string => BigInt(`0x${digest(`${text_id} ${offsets}`)}`).toString();
    return Array.from(groups, ([offsets, days]): [string, QueryDay[]] => [idOf(offsets), days]);
  });
}

function wasAsked({ entries }: QueryDay): boolean {
  return entries.some(isOfUser);
}

/**
 * Gives each request to one variant. A query's dates move if the project sent dates that stood as far from the day of
 * asking on at least two days, and on no fewer days than it sent this very query. Otherwise they are a fixed range.
 * `paths` is the profile's `dates`. The variants are in the order of their ids.
 */
export function variantsOf(project: ProjectDemand, paths: string[]): AskedVariant[] {
  const candidates = byOffsets(project, paths);
  const asked = Map.groupBy(candidates.length ? project.queries.filter(wasAsked) : [], ({ variant_id }) => variant_id);
  const moving = candidates.flatMap(([id, days]) => {
    const daysAsked = days.filter(wasAsked).length;
    const own = days.filter(({ variant_id }) => daysAsked >= Math.max(asked.get(variant_id)?.length ?? 0, 2));
    return own.length ? joinDays(id, own, true) : [];
  });
  const taken = new Set(moving.flatMap(({ days }) => days));
  const exact = exactVariants(project.queries.filter((query) => !taken.has(query)));
  return [...moving, ...exact].sort((a, b) => (a.variant_id < b.variant_id ? -1 : 1));
}

/**
 * By id, for looking up variants that are known already. A few hours of demand cannot show whether dates move, so each
 * request stands under both of the ids that it may have.
 */
export function possibleVariantsOf(project: ProjectDemand, paths: string[]): Map<string, AskedVariant> {
  const moving = byOffsets(project, paths).map(([id, days]) => joinDays(id, days, true));
  return new Map([...moving, ...exactVariants(project.queries)].map((variant) => [variant.variant_id, variant]));
}

/** As JSON text. It is empty unless `texts` has its text. */
export function queryOf({ text_id, dates }: Pick<QueryDay, "text_id" | "dates">, texts: Map<string, string>): string {
  return fillHoles(texts.get(text_id) ?? "", dates);
}
