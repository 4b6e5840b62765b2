import { expect, test } from "vitest";
import { asLoggedVariants, fleetRequests } from "../../../test/support/habits.ts";
import { range, seeded } from "../../../test/support/random.ts";
import { mendSettings } from "../../settings/settings.ts";
import { payoffOf } from "../passes/settle.ts";
import { sumPayoff } from "./payoff.ts";
import { rehearse } from "./rehearsal.ts";

const FIRST = Date.UTC(2026, 2, 2) / 1000;
const [FROM, UNTIL] = [FIRST + 14 * 86_400, FIRST + 19 * 86_400];

test("over many draws of the holdout, its intervals hold the truth nine times in ten", async () => {
  const log = asLoggedVariants(fleetRequests("holdout", 30, FIRST, 19));
  const warms = [];
  await rehearse(
    { log, hitsSeen: true, life: 3600, from: FROM, until: UNTIL, models: new Map() },
    mendSettings({ WEB_ANALYTICS_WARMING_ENABLED: true, WEB_ANALYTICS_WARMING_HOLDOUT_SHARE: 0 }).settings,
    {
      onWarm: (sent, { variant_id }, warm) =>
        warms.push({ ...warm, variant_id, sent, ms: warm.cost_ms, covered_until: warm.fresh_until }),
    },
  );

  /** A plain cache, given these warms. Gives the misses that its log would show, their time, and the warms read. */
  function play(made: typeof warms) {
    const ofVariant = Map.groupBy(made, ({ variant_id }) => variant_id);
    const found = { misses: new Map<string, number[]>(), waited: 0, read: new Set() };
    for (const { variant_id, requests } of log) {
      const misses = [];
      for (const [time, ms] of requests) {
        const warm = ofVariant.get(variant_id)?.findLast(({ sent }) => sent <= time && time < sent + 3600);
        if (warm) found.read.add(warm);
        else if (!(time < misses.at(-1) + 3600)) found.waited += misses.push(time) && ms / 1000;
      }
      found.misses.set(variant_id, misses);
    }
    return found;
  }

  const cold = play([]);
  const holds = range(100).map((seed) => {
    const random = seeded(seed);
    const drawn = warms.map((warm) => ({ ...warm, outcome: random.chance(0.2) ? "withheld" : "warmed" }));
    const made = drawn.filter(({ outcome }) => outcome === "warmed");
    const { misses, waited, read } = play(made);
    const { measured } = sumPayoff([payoffOf(false, drawn, misses)]);
    const isIn = (truth: number, [low, high]: number[]) => low < truth && truth < high && high < 4 * low;
    return [
      isIn(read.size / made.length, measured.read_interval),
      isIn(cold.waited - waited, measured.waiting_saved_interval),
    ];
  });
  const counts = [0, 1].map((figure) => holds.filter((both) => both[figure]).length);
  expect(Math.min(...counts)).toBeGreaterThanOrEqual(90);
});
