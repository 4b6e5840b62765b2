import { expect, test } from "vitest";
import { parseAssignments } from "./assignments.ts";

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
