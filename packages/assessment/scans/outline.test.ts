import * as fc from "fast-check";
import { expect, test } from "vitest";
import { assessed } from "../../../test/support/assessed.ts";

const bill = { scans: 400, usd: 160, limited_by: null };
const savings = {
  projects: 100,
  skipped: 40,
  audits: { quiet: 40, picked: 0, advised_share: 0.2 },
  scans_avoided_a_month: 170,
  usd_saved_a_month: 68,
  bill: { before: bill, after: bill },
  price: { usd: 0.4, from: "given" },
  offers: [],
  changed: null,
  notes: [],
};

const rule = (min_events, min_active_days, scans_skipped, productive_lost) => ({
  min_events,
  min_active_days,
  scans_skipped,
  productive_lost,
  empty_removed: scans_skipped,
});

/** The default rule, of 100 events and 3 days, skips half of the scans, and loses 22% of the useful ones. */
const backtest = {
  scans: 1000,
  empty: 400,
  scouts_created: 0,
  window_days: 14,
  audits: 0,
  uncovered: 0,
  unseen: 0,
  rules: [rule(25, 3, 0.17, 0.01), rule(100, 3, 0.5, 0.22), rule(500, 3, 0.75, 0.6)],
};

const withBacktest = (changes = {}) =>
  assessed({ scans: { unestimated: undefined, savings, backtest: { ...backtest, ...changes } } });

test("what the rule in force loses stands beside the bill, and each other rule has its bill and its loss", () => {
  const { summary, text } = withBacktest();
  expect(summary.estimated[1].finding).toContain("Skipping loses 22% of the scans that would find something");
  expect(text).toMatch(/under 25 events or 3 days +66% more +1\.0%/);
  expect(text).toMatch(/under 500 events or 3 days +50% less +60\.0%/);
});

test.each([
  ["16 past scans", { scans: 16, empty: 5 }, /16 past scans\. That is too few/],
  ["events that miss most scans", { scans: 20, empty: 5, uncovered: 600 }, /too few/],
  ["events that cover no scan's whole window", { is_partial: true }, /projects look quieter than they were/],
  ["past scans that all found nothing", { empty: 1000 }, /No past scan found anything/],
  ["skipped projects that no scan has reached", { unseen: 40 }, /Nothing shows what the 40 skipped projects/],
])("no rule is judged on %s", (_, changes, reason) => {
  const { text } = withBacktest(changes);
  expect(text).toMatch(reason);
  expect(text).not.toMatch(/useful scans lost|Skipping loses/);
});

test("where nothing shows what skipping loses, scanning some quiet projects is offered with its price", () => {
  expect(withBacktest({ unseen: 40 }).outline.changes.at(-1)).toMatchObject({
    price: expect.stringContaining("about 8 more scans every 7 days"),
    set: { audit_share: 0.2 },
  });
});

test("each share that is shown of a stage's scans is from 0 to 100%", async () => {
  const count = fc.nat(50);
  const day = fc.record({ found: count, empty: count, failed: count, skipped: count, priced: count });
  const cheaper = fc.record({ scans: fc.nat(800), usd: fc.constant(null) });
  await fc.assert(
    fc.property(fc.array(day, { maxLength: 5 }), cheaper, (days, offered) => {
      const { text } = assessed({
        scans: {
          unestimated: undefined,
          savings: { ...savings, offers: [{ setting: "unchanged_refresh_days", days: 28, bill: offered }] },
          days: days.map((one) => ({
            ...one,
            day: new Date(0),
            completed: one.found + one.empty,
            cost_usd: one.priced,
          })),
        },
      });
      for (const [, share] of text.matchAll(/(\S+)%/g)) expect(Number(share)).toSatisfy((n) => n >= 0 && n <= 100);
    }),
    { seed: 1, numRuns: 50 },
  );
});
