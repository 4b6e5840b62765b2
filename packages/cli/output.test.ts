import { expect, test } from "vitest";
import { printable } from "./output.ts";

test.each(["001b", "000d", "009b", "202a", "202e", "2066", "2069"])(
  "U+%s, which would steer a terminal, shows as an escape",
  (code) => {
    expect(printable(`a${String.fromCharCode(Number.parseInt(code, 16))}b`)).toBe(`a\\u${code}b`);
  },
);

test("letters of any script and emoji show as they are", () => {
  expect(printable("é עברית 日本 👩‍👧")).toBe("é עברית 日本 👩‍👧");
});
