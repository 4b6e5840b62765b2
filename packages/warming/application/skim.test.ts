// The skimmer against JSON.parse, wherever a text is cut into pieces.
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { jsonOrUndefined } from "../../runtime/json.ts";
import { valueAt } from "./paths.ts";
import { startSkimming } from "./skim.ts";

function skim(text: string, paths: string[], pieceLength: number) {
  const skimmer = startSkimming(paths);
  for (let at = 0; at < text.length; at += pieceLength) skimmer.write(text.slice(at, at + pieceLength));
  return skimmer.end();
}

const pieceLength = fc.integer({ min: 1, max: 12 });
const RUNS = { seed: 1, numRuns: 3000 };

test("a value on a path is what JSON.parse gives", async () => {
  const scalar = fc.oneof(fc.string({ unit: "binary" }), fc.double(), fc.boolean(), fc.constant(null));
  const document = fc.record({ rows: fc.jsonValue(), "a.b": fc.tuple(fc.jsonValue(), fc.record({ c: scalar })) });
  await fc.assert(
    fc.property(document, pieceLength, fc.nat(1), (value, length, indent) => {
      const [text, path] = [JSON.stringify(value, null, indent), "a\\.b.1.c"];
      expect(valueAt(skim(text, [path], length), path)).toBe(valueAt(JSON.parse(text), path));
    }),
    RUNS,
  );
});

test("a text with one change is JSON only if JSON.parse says so", async () => {
  const insert = fc.constantFrom("", ...'{}[],:"\\ \n\0x1-.e', "\\u12", "null");
  await fc.assert(
    fc.property(fc.json(), fc.nat(), fc.nat(2), insert, pieceLength, (json, place, removed, inserted, length) => {
      const at = place % (json.length + 1);
      const text = json.slice(0, at) + inserted + json.slice(at + removed);
      expect(skim(text, [], length) === undefined).toBe(jsonOrUndefined(text) === undefined);
    }),
    RUNS,
  );
});

test.each([
  ["rows that lie on no path", { rows: Array(100_000).fill({ error: "x" }) }],
  ["a long string on a path", { error: "x\n".repeat(1_000_000) }],
  ["a long list on a path", { error: Array(100_000).fill({ text: "x" }) }],
  ["an object with many keys on a path", { error: { ...Array(100_000).fill("x") } }],
])("little is kept of %s", (_, document) => {
  expect(JSON.stringify(skim(JSON.stringify(document), ["error"], 65_536)).length).toBeLessThan(40_000);
});
