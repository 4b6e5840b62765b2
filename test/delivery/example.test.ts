import { execSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { forerunner } from "../support/cli.ts";
import { codeBlocks } from "../support/docs.ts";
import { scratchDir } from "../support/scratch.ts";

const PAGE = "docs/example.md";

/** Our own commands run in this process, so that its ClickHouse boots only once. */
async function runLine(line: string) {
  const [program, ...args] = line.split(" ");
  if (program !== "forerunner") return execSync(line, { encoding: "utf8" });
  const { status, stdout } = await forerunner(args);
  expect(status).toBe(0);
  return stdout;
}

test("the worked example's commands give the output that it shows", async () => {
  const [[script], steps, outputs] = ["js", "sh", "text"].map((language) => codeBlocks(PAGE, language));
  expect([steps.length, outputs.length]).toEqual([4, 4]);
  const checkout = process.cwd();
  onTestFinished(() => process.chdir(checkout));
  process.chdir(scratchDir());
  writeFileSync("make-log.mjs", script);
  for (const [index, step] of steps.entries()) {
    const stdout = (await Array.fromAsync(step.trim().split("\n"), runLine)).join("");
    // The page leaves text out where it has an ellipsis.
    for (const shown of outputs[index].split(/[\n…]/)) expect(stdout).toContain(shown.trim());
  }
});
