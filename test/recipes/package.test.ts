import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { expect, test } from "vitest";

test("the tarball holds the recipes, but not their installed dependencies", () => {
  expect(existsSync("examples/agent/node_modules")).toBe(true);
  const pack = ["pack", "--json", "--silent", "--ignore-scripts", "--dry-run"];
  const [{ files }] = Object.values(JSON.parse(execFileSync("npm", pack, { encoding: "utf8", maxBuffer: 1e8 })));
  const paths = files.map(({ path }) => path);
  expect(paths).toContain("examples/agent/agent.js");
  expect(paths.filter((path) => path.includes("node_modules"))).toEqual([]);
});
