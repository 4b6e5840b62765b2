import { expect, test } from "vitest";
import { figure, prose, soft, table } from "./markup.ts";

const TEXT = "<script>";

test.each([
  ["a table's head", table([[TEXT], []])],
  ["a row's name", table([["a"], [[TEXT]]])],
  ["a cell", table([["a", "b"], [["row", TEXT]]])],
  ["a note", soft(TEXT)],
  ["code in a sentence", prose(`run \`${TEXT}\``)],
  ["a legend", figure({ svg: "", legend: { [TEXT]: "red" } })],
])("a user's text stays text in %s", (_, markup) => {
  expect(String(markup)).toContain("&lt;script&gt;");
});
