import { execFileSync, spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, test } from "vitest";
import { outcome, scratchDir } from "../support/cli.ts";

// The system's own Node, not the one that npm put on this script's PATH.
const PATH = process.env.PATH?.split(delimiter)
  .filter((dir) => !dir.includes("node_modules"))
  .join(delimiter);
const env = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(npm_|NODE$|TEST_)/.test(name))),
  PATH,
};

async function installAndTry(source: string) {
  const cwd = scratchDir();
  writeFileSync(join(cwd, "package.json"), "{}");
  expect(await outcome(spawn("npm", ["install", source], { cwd, env }))).toMatchObject({ status: 0 });
  const tried = await outcome(spawn("npx", ["--no", "--", "forerunner", "try", "--json"], { cwd, env }));
  expect(tried).toMatchObject({ status: 0 });
  expect(tried.json().projects.map(({ decision }) => decision)).toEqual(
    expect.arrayContaining(["scan", "low_activity"]),
  );
}

test("the tarball holds only what runs, and runs the main job", async () => {
  const dir = scratchDir();
  const [{ filename, files }] = Object.values(
    JSON.parse(
      execFileSync("npm", ["pack", "--json", "--silent", "--pack-destination", dir], { env, encoding: "utf8" }),
    ),
  );
  expect(
    files
      .map(({ path }) => path)
      .filter((path) => !/^(bin|dist)\/[\w-]+\.js$|^(docs\/)?[\w-]+\.md$|^(LICENSE|package\.json)$/.test(path)),
  ).toEqual([]);
  await installAndTry(join(dir, filename));
});

test("an install from the git URL runs the main job", () => installAndTry(`git+file://${process.cwd()}`));
