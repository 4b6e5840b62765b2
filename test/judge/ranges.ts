// The ways in which dashboards say "the last 7 days". The days are the tenant's own, as its browser counts them.
import type { Ask } from "./fleet.ts";
import { DAY } from "./fleet.ts";

const dateOf = (day: number) => new Date(day * DAY * 1000).toISOString().slice(0, 10);
const clockOf = (hours: number) => new Date(Math.abs(hours) * 3_600_000).toISOString().slice(11, 16);

/** Each takes the first and last local day, counted from the epoch, and the hours from UTC. */
export const SPELLINGS = {
  relative: () => "-7d",
  "two days in a list": (first: number, last: number) => [dateOf(first), dateOf(last)],
  "epoch milliseconds": (first: number, last: number, zone: number) => ({
    from: (first * DAY - zone * 3600) * 1000,
    to: ((last + 1) * DAY - zone * 3600) * 1000 - 1,
  }),
  "ISO times with an offset": (first: number, last: number, zone: number) => {
    const offset = (zone < 0 ? "-" : "+") + clockOf(zone);
    return { from: `${dateOf(first)}T00:00:00${offset}`, to: `${dateOf(last)}T23:59:59.999${offset}` };
  },
};

export const localDay = ({ at, zone = 0 }: Pick<Ask, "at" | "zone">) => Math.floor((at + zone * 3600) / DAY);

/** Gives each query a `range`. One tile in five is of the 7 days before. */
export function withRanges(asks: Ask[], spelling: keyof typeof SPELLINGS) {
  return asks.map((ask) => {
    const last = localDay(ask) - (ask.query.tile % 5 === 4 ? 7 : 0);
    return { ...ask, query: { ...ask.query, range: SPELLINGS[spelling](last - 6, last, ask.zone ?? 0) } };
  });
}
