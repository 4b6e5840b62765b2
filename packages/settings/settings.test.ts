import * as fc from "fast-check";
import sql from "sql-template-tag";
import { expect, test } from "vitest";
import { usePostgres } from "../../test/support/use-postgres.ts";
import { withLongNames } from "../warming/settings.ts";
import { checkChanges, fixSettings } from "./settings.ts";
import { importSettings, readSettings } from "./store.ts";

const postgres = await usePostgres();
const DEFAULTS = fixSettings({}).settings;

test.each([
  [{ refresh_days: 91 }, /refresh_days must be a whole number from 1 to 90/],
  [{ refresh_days: true }, /refresh_days/],
  [{ refresh_days: 1.5 }, /refresh_days/],
  [{ enabled: "true" }, /enabled must be true or false/],
  [{ team_blocklist: [""] }, /team_blocklist/],
  [{ constructor: 1 }, /constructor is not a setting/],
  [{ activity_window_days: 1 }, /min_active_days_in_window must be from 0 to 2/],
  [{ WEB_ANALYTICS_WARMING_MAX_SHAPES: 1_000_001 }, /from 1 to 1000000/],
])("a write of %j is refused, and nothing changes", async (bad, message) => {
  await expect(postgres.set({ audit_share: 0.5, ...bad })).rejects.toThrow(message);
  expect(await readSettings(postgres.db)).toEqual(DEFAULTS);
});

test("writes of different keys at once all land", { tags: "race" }, async () => {
  await Promise.all([
    postgres.set({ enabled: true }),
    postgres.set({ refresh_days: 3 }),
    postgres.set({ WEB_ANALYTICS_WARMING_DAYS: 2 }),
  ]);
  expect(await readSettings(postgres.db)).toEqual({
    ...DEFAULTS,
    enabled: true,
    refresh_days: 3,
    DAYS: 2,
  });
});

test.each([
  ["[true]", {}],
  ['{"enabled": 1, "refresh_days": true, "max_runtime_s": "90"}', {}],
  ['{"max_children_per_tick": 9999, "refresh_days": -4}', { max_children_per_tick: 500, refresh_days: 1 }],
  ['{"team_blocklist": [7, "x", null]}', { team_blocklist: ["7", "x"] }],
  ['{"min_active_days_in_window": 50}', { min_active_days_in_window: 15 }],
])("a stored %s is read defensively", async (payload, expected) => {
  await postgres.db.run(sql`insert into settings values ('signals-scout-suggestions', ${payload})`);
  expect(await readSettings(postgres.db)).toEqual({ ...DEFAULTS, ...expected });
  expect((await postgres.set({ enabled: true })).enabled).toBe(true);
});

test("whatever is stored, the read is a valid write", async () => {
  const payloads = fc.dictionary(
    fc.constantFrom(...Object.keys(DEFAULTS)),
    fc.oneof(fc.jsonValue(), fc.integer({ min: -5, max: 120 })),
  );
  await fc.assert(
    fc.property(payloads, (payload) => {
      const { settings } = fixSettings(payload);
      expect(checkChanges(DEFAULTS, withLongNames(settings))).toEqual(withLongNames(settings));
    }),
    { seed: 1 },
  );
});

const PAYLOAD = { enabled: true, team_allowlist: [2], refresh_days: 400, model: "x" };
test.each([PAYLOAD, JSON.stringify(PAYLOAD), { "signals-scout-suggestions": PAYLOAD }])(
  "an import replaces the payload and says what it fixed: %#",
  async (input) => {
    await postgres.set({ audit_share: 0.5, WEB_ANALYTICS_WARMING_DAYS: 2 });
    const { settings, notes } = await importSettings(postgres.db, input);
    expect(settings).toEqual({
      ...DEFAULTS,
      enabled: true,
      team_allowlist: ["2"],
      refresh_days: 90,
      DAYS: 2,
    });
    expect(notes).toEqual([
      expect.stringMatching(/^model: ignored/),
      expect.stringMatching(/^refresh_days: 400 .* using 90/),
    ]);
  },
);

test("an import of warming keys alone keeps the payload, and one that is no object only switches off", async () => {
  await postgres.set({ enabled: true, team_blocklist: ["x"] });
  expect((await importSettings(postgres.db, { WEB_ANALYTICS_WARMING_DAYS: 3 })).settings).toMatchObject({
    enabled: true,
    DAYS: 3,
  });
  expect((await importSettings(postgres.db, [])).settings).toMatchObject({ enabled: false, team_blocklist: ["x"] });
});

test.each([
  { team_blocklist: "7,8" },
  { team_blocklist: 7 },
  { team_blocklist: [{ id: 7 }] },
  { BLOCKLIST: "7" },
  { eligibility_tier: "0" },
  { min_events_in_window: "500" },
  { max_children_per_tick: 2.5 },
  { daily_budget_usd: "$50" },
  { daily_budget_usd: -1 },
])("an import of %j is refused, since fixing it would allow more", async (bad) => {
  const before = await postgres.set({ team_blocklist: ["7"] });
  await expect(importSettings(postgres.db, { enabled: true, ...bad })).rejects.toThrow(Object.keys(bad)[0]);
  expect(await readSettings(postgres.db)).toEqual(before);
});

test("a stored blocklist that cannot be read keeps scans off", async () => {
  await postgres.db.run(
    sql`insert into settings values ('signals-scout-suggestions', '{"enabled": true, "team_blocklist": "7,8"}')`,
  );
  expect((await readSettings(postgres.db)).enabled).toBe(false);
});
