import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { expect, test } from "vitest";
import { codeBlocks } from "../support/docs.ts";
import { BIN, NODE_COMPILE_CACHE, outcome } from "../support/processes.ts";
import { scratchDir } from "../support/scratch.ts";

const PAGE = "docs/example.md";

test("the worked example's commands give the output that it shows", async () => {
  const cwd = scratchDir();
  writeFileSync(join(cwd, "make-log.mjs"), codeBlocks(PAGE, "js")[0]);
  const PATH = [dirname(process.execPath), process.env.PATH].join(delimiter);
  const [steps, outputs] = [codeBlocks(PAGE, "sh"), codeBlocks(PAGE, "text")];
  expect([steps.length, outputs.length]).toEqual([4, 4]);
  for (const [index, step] of steps.entries()) {
    const script = `forerunner() { node ${BIN} "$@"; }\n${step}`;
    const { status, stdout } = await outcome(
      spawn("bash", ["-e", "-c", script], { cwd, env: { PATH, NODE_COMPILE_CACHE } }),
    );
    expect(status).toBe(0);
    // The page leaves text out where it has an ellipsis.
    for (const shown of outputs[index].split(/[\n…]/)) expect(stdout).toContain(shown.trim());
  }
});
