import { execFileSync } from "node:child_process";
import { parseEnv } from "node:util";
import { expect, test } from "vitest";
import { dotenv } from "./local-folder.ts";

test.each(["plain", "two words", '{"a":"$HOME"}', "it's-a-token", "/home/o'brien/ca.pem"])(
  "%s is the same to a dotenv loader and to a shell",
  (value) => {
    const text = dotenv({ VALUE: value });
    expect(parseEnv(text).VALUE).toBe(value);
    expect(execFileSync("sh", ["-c", `${text}printf %s "$VALUE"`], { encoding: "utf8" })).toBe(value);
  },
);
