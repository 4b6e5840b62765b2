import { expect, test } from "vitest";
import { fixSettings } from "../../settings/settings.ts";
import { adviseOnThresholds, emptyPercent } from "./advice.ts";

const { settings } = fixSettings({});

/** Each rule is its events and days, the share of empty scans that it removes, and of useful ones that it loses. */
function backtestOf(empty_share: number, ...rules: number[][]) {
  return {
    scans: 1000,
    window_days: 14,
    uncovered: 0,
    unseen: 0,
    empty_share,
    rules: [[0, 0, 0, 0], ...rules].map(([min_events, min_active_days, empty_removed, productive_lost]) => {
      const [empty, useful] = [empty_share * (1 - empty_removed), (1 - empty_share) * (1 - productive_lost)];
      return {
        min_events,
        min_active_days,
        empty_removed,
        productive_lost,
        empty_share_after: empty / (empty + useful),
      };
    }),
  };
}

test.each([
  ["is at its goal keeps its rule", backtestOf(0.05, [1, 0, 0, 0], [100, 3, 0, 0]), undefined],
  [
    "is just over the goal does not pay dearly for it",
    backtestOf(0.2, [100, 3, 0.5, 0.01], [500, 3, 0.99, 0.65]),
    undefined,
  ],
  [
    "has many empty scans takes a cheap stricter rule",
    backtestOf(0.4, [100, 3, 0.4, 0.01], [250, 3, 0.9, 0.04]),
    [250, 3],
  ],
  ["loses many useful scans takes a gentler one", backtestOf(0.3, [25, 3, 0.8, 0.01], [100, 3, 0.9, 0.2]), [25, 3]],
  ["only loses by skipping stops", backtestOf(0.05, [100, 3, 0.1, 0.2]), [0, 0]],
])("a fleet that %s", (_, backtest, advised) => {
  const { set } = adviseOnThresholds(backtest, settings);
  expect(set && Object.values(set)).toEqual(advised);
});

test("no rule is advised from events that miss the scans, or from skips that nobody has audited", () => {
  const backtest = backtestOf(0.4, [100, 3, 0.4, 0.01], [250, 3, 0.9, 0.04]);
  expect(adviseOnThresholds({ ...backtest, scans: 20, uncovered: 600 }, settings)).toEqual({
    kind: "learn",
    text: expect.stringContaining("do not cover 600"),
  });
  expect(adviseOnThresholds({ ...backtest, unseen: 40 }, settings).set).toEqual({ audit_share: 0.05 });
});

test("audits are said to tell only if they pick someone", () => {
  const backtest = { ...backtestOf(0.4, [100, 3, 0.4, 0.01]), unseen: 4 };
  const advise = (picked: number) =>
    adviseOnThresholds(backtest, { ...settings, audit_share: 0.05 }, { quiet: 4, picked, advised_share: 1 });
  expect(advise(1)).toEqual({ text: expect.stringContaining("will tell") });
  expect(advise(0)).toMatchObject({ text: expect.stringContaining("picks no quiet project"), set: { audit_share: 1 } });
});

test("a share just under the goal does not read as the goal", () => {
  expect([0.096, 0.0999, 0.1].map(emptyPercent)).toEqual(["9.6%", "9.9%", "10.0%"]);
});

test("where no past scan found anything, no rule is advised", () => {
  expect(adviseOnThresholds({ ...backtestOf(1, [100, 3, 0.5, 0], [500, 3, 1, 0]), empty: 1000 }, settings)).toEqual({
    kind: "learn",
    text: expect.stringContaining("no rule can be judged"),
  });
});
