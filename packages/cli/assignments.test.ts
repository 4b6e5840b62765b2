import { expect, test } from "vitest";
import { forerunner } from "../../test/support/cli.ts";
import { scratchFile } from "../../test/support/scratch.ts";
import { useWorld } from "../../test/support/use-world.ts";
import { parseAssignments, settingsAsIf } from "./assignments.ts";

const world = await useWorld();
const settings = (...args: string[]) => forerunner(["settings", ...args], world.commandEnv());
const exported = async () => (await settings("get", "--json")).json();
const importFile = async (values: object) =>
  settings("import", await scratchFile("settings.json", JSON.stringify(values)));
const LONG = "WEB_ANALYTICS_WARMING_";

test.each([
  ["team_blocklist+=9", { team_blocklist: [7, "acme"] }, { team_blocklist: ["7", "acme", "9"] }],
  ["team_blocklist-=7", { team_blocklist: [7, "acme"] }, { team_blocklist: ["acme"] }],
  ["team_blocklist+=9", { team_blocklist: null }, { team_blocklist: ["9"] }],
  ["team_blocklist=7,9", { team_blocklist: "7;8" }, { team_blocklist: ["7", "9"] }],
])("%s on %j gives %j", (assignment, stored, changes) => {
  expect(parseAssignments([assignment], stored)).toEqual(changes);
});

test.each([
  ["team_blocklist+=9", { team_blocklist: "7,8" }],
  ["team_blocklist-=7", { team_blocklist: [7, { id: 8 }] }],
  ["WEB_ANALYTICS_WARMING_BLOCKLIST+=9", { WEB_ANALYTICS_WARMING_BLOCKLIST: [7, 8.5] }],
])("%s is refused on the unreadable list %j", (assignment, stored) => {
  expect(() => parseAssignments([assignment], stored)).toThrow(/is stored as .* Give the whole list/);
});

test.each([
  ["MIN_CHANCE=0.1", { [`${LONG}MIN_CHANCE`]: 0.1 }],
  ["WARMING_ENABLED=true", { [`${LONG}ENABLED`]: true }],
  ["enabled=true", { enabled: true }],
  [`DAYS=3 ${LONG}DAYS=4`, { [`${LONG}DAYS`]: 4 }],
  [`${LONG}DAYS=4 DAYS=3`, { [`${LONG}DAYS`]: 3 }],
  [`BLOCKLIST+=7 ${LONG}BLOCKLIST+=8,9 BLOCKLIST-=8`, { [`${LONG}BLOCKLIST`]: ["7", "9"] }],
])("`settings set %s` changes only %j", async (args, changed) => {
  const before = await exported();
  await settings("set", ...args.split(" "));
  expect(await exported()).toEqual({ ...before, ...changed });
});

test("a short name adds to the stored list, in `settings set` and in --set", async () => {
  await settings("set", `${LONG}BLOCKLIST=7`);
  await settings("set", "BLOCKLIST+=8");
  expect((await settingsAsIf(world.db, ["BLOCKLIST+=9"])).BLOCKLIST).toEqual(["7", "8", "9"]);
});

test.each([
  [`${LONG}MIN_CHANCE=2`, /\bMIN_CHANCE must be a number from 0 to 1, not 2/],
  [`${LONG}DAYS+=2`, /\bDAYS is not a list of ids/],
  ["ENABLED=true", /ENABLED is not a setting. The keys are enabled, .*, WARMING_ENABLED, DAYS/],
])("`settings set %s` is refused, with the short name", async (assignment, message) => {
  expect(await settings("set", assignment)).toMatchObject({ status: 2, stderr: expect.stringMatching(message) });
});

test("a settings file may use short names, and both names if they agree", async () => {
  await importFile({ WARMING_ENABLED: true, BLOCKLIST: ["7"], [`${LONG}BLOCKLIST`]: ["7"] });
  expect(await exported()).toMatchObject({ [`${LONG}ENABLED`]: true, [`${LONG}BLOCKLIST`]: ["7"] });
});

test("a settings file that gives one setting two values is refused whole", async () => {
  const before = await exported();
  expect(await importFile({ MIN_CHANCE: 0.2, DAYS: 3, [`${LONG}DAYS`]: 4 })).toMatchObject({
    status: 2,
    stderr: expect.stringContaining(`DAYS and ${LONG}DAYS are the same setting`),
  });
  expect(await exported()).toEqual(before);
});

test("--set takes a short name", async () => {
  expect((await forerunner(["plan", "--set", "MIN_CHANCE=0.1"], world.commandEnv())).status).toBe(0);
});
