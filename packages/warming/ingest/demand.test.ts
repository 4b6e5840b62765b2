import { expect, test } from "vitest";
import { demandOf } from "../../../test/support/demand.ts";
import { range, seeded } from "../../../test/support/random.ts";
import { decodeDay, encodeDay } from "./days.ts";
import { KIND, mergeQueries } from "./demand.ts";

const MIDNIGHT = Date.parse("2026-03-16T00:00:00Z");
const inOrder = (queries) =>
  queries
    .map((query) => ({ ...query, entries: query.entries.toSorted((a, b) => a.first - b.first) }))
    .sort((a, b) => a.day - b.day || a.variant_id.localeCompare(b.variant_id));

test("one whole read among any partial or repeated ones, in any order, gives that read's demand", () => {
  for (const seed of range(100)) {
    const random = seeded(seed);
    const requests = range(30).map(() => ({
      query: `${random.int(3)}`,
      time: MIDNIGHT + (random.int(5400) - 2700) * 1000,
    }));
    const read = (share) =>
      demandOf(
        "1",
        requests.filter(() => random.chance(share)),
      ).queries;
    const reads = range(4).map(() => read(random.pick([0, 0.3, 0.8, 1])));
    reads.splice(random.int(5), 0, read(1));
    expect(inOrder(reads.reduce(mergeQueries, [])), `seed ${seed}`).toEqual(inOrder(read(1)));
  }
});

const QUERY = { day: 20_000, variant_id: "1", shape_id: "a", text_id: "1", dates: [] };
const entry = (kind, count, ms) => ({ kind, first: 20_000 * 86_400 + 5, last: 20_000 * 86_400 + 9, count, ms });

test("each kind in a slice keeps its own count and its slowest duration", () => {
  const stored = [{ ...QUERY, entries: [entry(KIND.computed, 2, 900), entry(KIND.warm, 1, 50)] }];
  const read = [{ ...QUERY, entries: [entry(KIND.hit, 4, 3), entry(KIND.computed, 3, 400)] }];
  expect(mergeQueries(stored, read)[0].entries).toEqual([
    entry(KIND.computed, 3, 900),
    entry(KIND.hit, 4, 3),
    entry(KIND.warm, 1, 50),
  ]);
});

test("a stored day reads back as it was written", () => {
  const queries = [
    { ...QUERY, entries: [entry(KIND.quick, 2, 4)] },
    { ...QUERY, variant_id: "2", text_id: "3", dates: ["2024-10-04"], entries: [entry(KIND.hit, 1, 0)] },
  ];
  expect(decodeDay(20_000, encodeDay(queries))).toEqual(queries);
});
