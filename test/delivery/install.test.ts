import { execFileSync, spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, test } from "vitest";
import { codeBlocks } from "../support/docs.ts";
import { outcome } from "../support/processes.ts";
import { range } from "../support/random.ts";
import { scratchDir, scratchFile } from "../support/scratch.ts";

const NOW = "2020-05-20T12:00:00Z";

// The system's own Node, not the one that npm put on this script's PATH.
const PATH = process.env.PATH?.split(delimiter)
  .filter((dir) => !dir.includes("node_modules"))
  .join(delimiter);
const env = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(npm_|NODE$|TEST_)/.test(name))),
  PATH,
};

test("the tarball holds only what runs", () => {
  // Without `prepare`, which would replace files that other tests are reading.
  const pack = ["pack", "--json", "--silent", "--ignore-scripts", "--dry-run"];
  const [{ files }] = Object.values(JSON.parse(execFileSync("npm", pack, { env, encoding: "utf8" })));
  expect(
    files
      .map(({ path }) => path)
      .filter(
        (path) =>
          !/^(bin|dist)\/[\w-]+\.(js|tgz)$|^(docs\/)?[\w-]+\.md$|^(serve|examples)\/|^(LICENSE|package\.json)$/.test(
            path,
          ),
      ),
  ).toEqual([]);
});

// npm installs a git URL by packing it, so this also shows that the tarball works.
test("an install from the git URL shows the sample as the README does, and judges a log that needs threads", {
  timeout: 300_000,
}, async () => {
  const cwd = scratchDir();
  writeFileSync(join(cwd, "package.json"), "{}");
  const installed = await outcome(
    spawn("npm", ["install", "--no-audit", "--prefer-offline", `git+file://${process.cwd()}`], { cwd, env }),
  );
  expect(installed).toMatchObject({ status: 0 });
  const run = (...args: string[]) => outcome(spawn("npx", ["--no", "--", "forerunner", ...args], { cwd, env }));

  const { status, stdout, stderr } = await run("try", "--now", NOW);
  expect([status, stderr]).toEqual([0, expect.stringContaining("sample fleet")]);
  // The lower bounds depend on how the engine splits its reads.
  const comparable = (text: string) => text.replace(/≥ [\d,]+/g, "").replace(/ +/g, " ");
  for (const line of codeBlocks("README.md", "text")[0].split("\n"))
    expect(comparable(stdout)).toContain(comparable(line).replace(/….*/, ""));

  const rows = range(3000).flatMap((n) => {
    const comment = JSON.stringify({ team_id: 1 + (n % 30), query: { kind: "WebQ", n } });
    return [18, 20].map((day) => `2020-05-${day} 09:30:00\t${comment}`);
  });
  const log = await scratchFile("log.tsv", ["event_time\tlog_comment", ...rows].join("\n"));
  const judged = await run("savings", "--json", "--query-log", log);
  expect([judged.status, judged.json().warming.requests]).toEqual([0, 3000]);
});
