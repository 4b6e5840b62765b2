import { expect, test } from "vitest";
import { HOLE } from "../application/dates.ts";
import { KIND } from "./demand.ts";
import { queryOf, variantsOf } from "./variants.ts";

const MARCH_1 = Date.parse("2026-03-01") / 86_400_000;
const texts = new Map([["text", `{"from":"${HOLE}"}`]]);

/** On one day of March, a request for a range that starts on another. */
function asked(on: number, from: number, ...requests: [kind: number, ms: number][]) {
  const day = MARCH_1 + on - 1;
  const entries = (requests.length ? requests : [[KIND.computed, 0]]).map(([kind, ms], place) => {
    const first = day * 86_400 + place * 900;
    return { kind, first, last: first, count: 1, ms };
  });
  return { day, variant_id: `${from}`, shape_id: "a", text_id: "text", dates: [`2026-03-0${from}`], entries };
}
const variantsAmong = (queries, paths = ["from"]) => variantsOf({ project_id: "1", queries, texts }, paths);
const described = (variant) =>
  `${JSON.parse(queryOf(variant, texts)).from} ${variant.dated_on ? "moves" : "stays"} ${variant.entries.length}`;

test.each([
  ["the same distance on two days moves", [asked(2, 1), asked(3, 2)], ["2026-03-02 moves 2"]],
  ["one day shows nothing", [asked(2, 1)], ["2026-03-01 stays 1"]],
  ["the same date on two days stays", [asked(2, 1), asked(3, 1)], ["2026-03-01 stays 2"]],
  [
    "our own warm shows nothing",
    [asked(2, 1), asked(3, 2, [KIND.warm, 0])],
    ["2026-03-01 stays 1", "2026-03-02 stays 1"],
  ],
  [
    "a fixed range keeps the day on which it met a moving one",
    [asked(2, 1), asked(3, 1), asked(4, 1), asked(3, 2)],
    ["2026-03-01 stays 3", "2026-03-02 moves 1"],
  ],
])("%s", (_, queries, wanted) => {
  expect(variantsAmong(queries).map(described).sort()).toEqual(wanted);
});

test("a date at a path that the profile does not list stays", () => {
  expect(variantsAmong([asked(2, 1), asked(3, 2)], ["to"]).map(({ dated_on }) => dated_on)).toEqual([0, 0]);
});

test("a quick request is a hit only after a slow computation, and a quick warm then computed nothing", () => {
  const [{ entries }] = variantsAmong([
    asked(2, 1, [KIND.quick, 3], [KIND.computed, 900], [KIND.quick, 3], [KIND.warm, 3]),
  ]);
  expect(entries.map(({ kind }) => kind)).toEqual([KIND.computed, KIND.computed, KIND.hit]);
});
