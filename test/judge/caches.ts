// Caches as applications really have them, each with what its owner would say of it.
import type { Application } from "./cache.ts";
import type { Ask, Fleet } from "./fleet.ts";
import { DAY, fleetAsks, inOrder, machine } from "./fleet.ts";

const [MINUTE, HOUR] = [60, 3600];

export interface RealCache {
  application: Application;
  /** The TTL that its owner states, in seconds or as the entries of `fresh`. An hour if this is left out. */
  stated?: number | object[];
  habits?: Partial<Fleet>;
  /** One tenant has a wall screen whose requests the cache never answers. */
  hasBypass?: boolean;
}

const SIX_HOURLY = { ttl: 6 * HOUR, emptied: { every: 6 * HOUR } };

export const CACHES = {
  shared: { application: { ttl: HOUR } },
  "shared, 7 minutes": { application: { ttl: 7 * MINUTE } },
  "shared, 48 hours": { application: { ttl: 2 * DAY } },
  "shared, 7 days": { application: { ttl: 7 * DAY } },
  "6% forced refreshes": { application: { ttl: HOUR }, habits: { forced: 0.06 } },
  "9% forced refreshes": { application: { ttl: HOUR }, habits: { forced: 0.09 } },
  "only slow queries are kept": { application: { ttl: (_, ms) => (ms > 1000 ? HOUR : 0) } },
  "a TTL in proportion to the duration": { application: { ttl: (_, ms) => (HOUR * ms) / 2000 } },
  "1 hour ± 30%": { application: { ttl: HOUR, jitter: 0.3 } },
  "12 hours, and one screen bypasses it": { application: { ttl: 12 * HOUR }, stated: 12 * HOUR, hasBypass: true },
  "6 hours, and two deploys a day": { application: { ttl: 6 * HOUR, deploys: 2 }, stated: 6 * HOUR },
  "emptied on the hour": { application: { ttl: HOUR, emptied: { every: HOUR } } },
  "emptied at a quarter past": { application: { ttl: HOUR, emptied: { every: HOUR, offset: 15 * MINUTE } } },
  "emptied every 6 hours, as the profile says": { application: SIX_HOURLY, stated: [{ every: 6 * HOUR }] },
  "emptied every 6 hours, and said to last 6 hours": { application: SIX_HOURLY, stated: 6 * HOUR },
  "40 minutes": { application: { ttl: 40 * MINUTE } },
  "25 minutes": { application: { ttl: 25 * MINUTE } },
  "15 minutes ± 20%": { application: { ttl: 15 * MINUTE, jitter: 0.2 } },
  "one for each of 2 servers": { application: { ttl: HOUR, servers: 2 } },
  "one for each of 4 servers": { application: { ttl: HOUR, servers: 4 } },
  "one for each user": { application: { ttl: HOUR, forEachUser: true }, habits: { team: 3 } },
  "one for each user, who seldom share a dashboard": { application: { ttl: HOUR, forEachUser: true } },
  "6 hours, with too little room": { application: { ttl: 6 * HOUR, room: 40 }, stated: 6 * HOUR },
  none: { application: { ttl: 0 } },
} satisfies Record<string, RealCache>;

/** The requests of a fleet that has this cache. */
export function asksBehind({ habits, hasBypass }: RealCache, fleet: Fleet): Ask[] {
  const asks = fleetAsks({ ...fleet, ...habits });
  if (!hasBypass) return asks;
  const screen = machine(`${fleet.seed}-0`, "bypass", fleet.start, fleet.start + fleet.days * DAY, 5 * MINUTE, 2000);
  return inOrder([...asks, ...screen.map((ask) => ({ ...ask, forced: true }))]);
}
