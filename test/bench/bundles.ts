import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { bundleHandler } from "../../tools/bundle.ts";
import { range } from "../support/random.ts";
import { median, row } from "./measure.ts";

/** Lambda's limit on unzipped code, in kB. */
const LIMIT = 250_000;

export async function bundles() {
  const dir = mkdtempSync(join(tmpdir(), "forerunner-"));
  const bundle = join(dir, "bundle.mjs");
  const load = `const at = performance.now(); await import(${JSON.stringify(bundle)}); console.log(String(performance.now() - at))`;
  const rows = [];
  for (const file of readdirSync("functions")) {
    await bundleHandler(join("functions", file), dir);
    const loadMs = median(
      range(5).map(() => Number(execFileSync(process.execPath, ["--input-type=module", "-e", load]))),
    );
    rows.push(
      row(
        `bundle: ${file.replace(".ts", "")}`,
        "kB",
        statSync(bundle).size / 1000,
        LIMIT,
        undefined,
        `loads in ${Math.round(loadMs)} ms`,
      ),
    );
  }
  rmSync(dir, { recursive: true });
  return rows;
}
