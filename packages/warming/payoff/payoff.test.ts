// What warms spared, counted from logged hits.
import { expect, test } from "vitest";
import { simulate, truthOf } from "../../../test/judge/cache.ts";
import { asksBehind, CACHES } from "../../../test/judge/caches.ts";
import { DAY } from "../../../test/judge/fleet.ts";
import { FIRST_DAY, liveWarms, loggedByVariant } from "../../../test/support/judged.ts";
import { KIND } from "../ingest/demand.ts";
import { payoffOf } from "./settle.ts";

const WITH_HITS = { hits_seen: true, by_forecast: true };
const [FROM, UNTIL] = [FIRST_DAY + 14 * DAY, FIRST_DAY + 18 * DAY];

test.each([
  ["results that last 10 minutes", 600, { application: { ttl: 600 } }],
  ["results that last 6 hours", 21_600, { application: { ttl: 21_600 } }],
  ...["9% forced refreshes", "emptied at a quarter past", "one for each user", "none"].map((name) => [
    name,
    3600,
    CACHES[name],
  ]),
])(
  "where hits are logged, the count is true to a tenth, or near 0 where that is the truth: %s",
  async (_, ttl, cache) => {
    const asks = asksBehind(cache, { seed: "counted", projects: 20, start: FIRST_DAY, days: 18 });
    const warms = await liveWarms(asks, { from: FROM, until: FROM + 3 * DAY, ttl, hitsSeen: true });
    const { log } = simulate(asks, { ...cache.application, hits: "tagged" }, warms);
    const { counted } = payoffOf(
      warms.map((warm) => ({ ...warm, planned: warm.at, sent: warm.at, ttl })),
      loggedByVariant(log),
      WITH_HITS,
    );
    const { seconds, share } = truthOf(asks, cache.application, warms, FROM, UNTIL);
    const unwarmed = simulate(asks, cache.application).waited(FROM, UNTIL).queries;
    expect(Math.abs(counted.saved_ms / 1000 - seconds)).toBeLessThan(share < 0.01 ? 0.01 * unwarmed : 0.1 * seconds);
  },
);

test("a warm that was sent after midnight with the day before's dates is not credited with that day's hits", () => {
  const warm = { variant_id: "v", cost_ms: 1000, sent: FROM + 60, ttl: 21_600, covered_until: 0 };
  const logged = new Map([["v", { rows: [[FROM + 900, KIND.hit]], moves: true }]]);
  expect([FROM - 60, FROM].map((planned) => payoffOf([{ ...warm, planned }], logged, WITH_HITS).counted)).toMatchObject(
    [
      { read: 0, saved_ms: 0 },
      { read: 1, saved_ms: 1000 },
    ],
  );
});

test.each([
  [899, true],
  [900, false],
])("with a TTL of %i s, the count is approximate: %s", (ttl, is_approximate) => {
  const warm = { variant_id: "v", cost_ms: 1000, planned: FROM, sent: FROM, ttl, covered_until: 0 };
  expect(payoffOf([warm], new Map(), WITH_HITS).counted).toMatchObject({ is_approximate });
});
