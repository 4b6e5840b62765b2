// Comments that are JSON to their application, but not to ClickHouse.
import { expect, test } from "vitest";
import { forerunner } from "../../../test/support/cli.ts";
import { select } from "../../../test/support/demand.ts";
import { SILENT_PROFILE } from "../../../test/support/judged.ts";
import { range, seeded } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";

const world = await useWorld();
const BIG = "340282366920938463463374607431768211455";
const twice = (comment: string) => world.runs(0, {}, 2).map((row) => ({ ...row, comment }));
const selected = async () =>
  (await select(world)).map(({ project_id, demand, query }) => `${project_id} ${demand} ${query}`).sort();

const NUMBERS = [
  BIG,
  `-${BIG}`,
  "18446744073709551616",
  "18446744073709551615",
  "-9223372036854775809",
  `${BIG}.5`,
  `0.${BIG}`,
  "1e5",
  "true",
];
const PARTS_OF_STRINGS = [
  ...[
    String.raw`\ud83d`,
    String.raw`\uDC00`,
    String.raw`\ud83d\ude00`,
    "😀",
    String.raw`\\`,
    String.raw`\"`,
    "ud800",
    "d800",
    BIG,
  ],
  ...[
    "\uFDD0",
    String.raw`\ufdd0`,
    String.raw`\uFDD0`,
    "-",
    "fdd0",
    String.raw`\u0002`,
    String.raw`\u0003`,
    String.raw`\u0001`,
  ],
];
const IMITATIONS = ["\uFDD0", String.raw`\ufdd0`, "\uFDD0-", "$digits"].map((key) => `{"${key}":"${BIG}"}`);

test.each([
  ["PostHog's profile", {}],
  ["a profile that takes any query", SILENT_PROFILE],
])("under %s, a query comes back byte for byte, whatever it and the rest of its comment hold", async (_, env) => {
  world.configure(env);
  const random = seeded("unparsable");
  const text = () =>
    `"${range(random.int(5))
      .map(() => random.pick(PARTS_OF_STRINGS))
      .join("")}"`;
  const value = () => random.pick([text, text, () => random.pick(NUMBERS), () => random.pick(IMITATIONS)])();
  const queries = range(400).map(() => `{"kind":"WebQ","a":${value()},"b":[${value()},{${text()}:${value()}}]}`);
  await world.addLog(...queries.map((query, n) => twice(`{"note":${value()},"team_id":${n + 1},"query":${query}}`)));
  expect(await selected()).toEqual(queries.map((query, n) => `${n + 1} 2 ${query}`).sort());
});

test("a query is one variant, whether or not the rest of its comment parses", async () => {
  const query = '{"kind":"WebQ","id":9007199254740993}';
  const notes = ["1", BIG, String.raw`"\ud800"`, '"\uFDD0"'];
  await world.addLog(...notes.map((note) => twice(`{"team_id":1,"query":${query},"note":${note}}`)));
  expect(await selected()).toEqual([`1 8 ${query}`]);
});

test("a project's id may be a big integer, and no other id passes for it", async () => {
  const ids = [BIG, `"${BIG}"`, ...IMITATIONS, ...IMITATIONS.map((id) => JSON.stringify(id))];
  await world.addLog(...ids.map((id) => twice(`{"team_id":${id},"query":{"kind":"WebQ"}}`)));
  expect((await selected()).filter((line) => line.startsWith(BIG))).toEqual([`${BIG} 4 {"kind":"WebQ"}`]);
});

test("what cannot be used is counted with its cause, beside what is selected", async () => {
  const query = (filter: string) => `"query":{"kind":"WebQ","filter":${filter}}`;
  await world.addLog(
    twice(`{"team_id":1,${query("1")}}`),
    ...["NaN", '"a\x02b\x03"', `{${BIG}:1}`].map((filter) => twice(`{"team_id":2,${query(filter)}}`)),
    twice(`{"team_id":2,${query("1")}`),
    ...[String.raw`\ud800`, String.raw`a\u0000`, "x".repeat(129)].map((id) =>
      twice(`{"team_id":"${id}",${query("1")}}`),
    ),
    twice(`{"team_id":3,${query(`"${"x".repeat(270_000)}"`)}}`),
  );
  expect(await selected()).toEqual(['1 2 {"kind":"WebQ","filter":1}']);
  for (const command of ["selection", "status"]) {
    const { stdout } = await forerunner([command], world.commandEnv());
    expect(stdout).toMatch(/8 logged requests cannot be warmed: the comment is not valid JSON/);
    expect(stdout).toMatch(/6 logged requests cannot be warmed: the project's id/);
    expect(stdout).toMatch(/2 logged requests cannot be warmed: the query is over 256 KiB/);
  }
});
