// The tests that are tagged "study". Each asserts its own figures, over more seeds or weeks than CI has time for.
import { spawn } from "node:child_process";
import { mkdtempDisposableSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { outcome } from "../support/processes.ts";
import { row } from "./measure.ts";

export async function studies() {
  using dir = mkdtempDisposableSync(join(tmpdir(), "forerunner-"));
  const report = join(dir.path, "report.json");
  const options = ["--project=tagged", "--project=weeks", "--tagsFilter=study", "--reporter=json"];
  await outcome(
    spawn(process.execPath, ["node_modules/vitest/vitest.mjs", "run", ...options, `--outputFile=${report}`]),
  );
  const tests = JSON.parse(readFileSync(report, "utf8")).testResults.flatMap((file) => file.assertionResults);
  return tests
    .filter(({ status }) => ["passed", "failed"].includes(status))
    .map(({ title, status, failureMessages: [failure = ""] }) => {
      const held = Number(status === "passed");
      return { ...row(`study: ${title}`, "held", held, 1, 1, failure.split("\n")[0]), ratio: held };
    });
}
