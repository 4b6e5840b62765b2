// A command's arguments show in `ps`, in the shell's history and in SST's telemetry.
import { execFileSync } from "node:child_process";
import { globSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchDir } from "./support/scratch.ts";

const TEXTS = globSync(["README.md", "docs/*.md", "examples/*/README.md", "packages/**/*.ts"]);
const linesWith = (pattern: RegExp) =>
  TEXTS.flatMap((path) => readFileSync(path, "utf8").split("\n")).filter((line) => pattern.test(line));

test("no doc or message starts SST past the script that turns its telemetry off", () => {
  expect(linesWith(/npx\W+sst|^\s*sst |[Rr]un `sst /)).toEqual([]);
});

test("no documented command has a secret in its arguments", () => {
  expect(linesWith(/secret set|-H ["'][^"']*TOKEN|curl [^<]*(CLICKHOUSE|DATABASE|REDIS)_URL/)).toEqual([]);
});

test("the script hands SST its arguments, with telemetry off", () => {
  const dir = scratchDir();
  writeFileSync(join(dir, "sst"), '#!/bin/sh\necho "$SST_TELEMETRY_DISABLED $*"', { mode: 0o755 });
  const { sst } = JSON.parse(readFileSync("package.json", "utf8")).scripts;
  const printed = execFileSync("/bin/sh", ["-c", `${sst} deploy`], { env: { PATH: dir }, encoding: "utf8" });
  expect(printed).toBe("1 deploy\n");
});
