import { mkdtempSync, rmSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";

/** Removed when the test ends. */
export function scratchDir() {
  const dir = mkdtempSync(join(tmpdir(), "forerunner-"));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

export async function scratchFile(name: string, content: string | Uint8Array) {
  const path = join(scratchDir(), name);
  await writeFile(path, content);
  return path;
}
