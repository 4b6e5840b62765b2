// Sets up .sst/platform, which has SST's components and their types, with npm alone and no AWS account.
// After upgrading sst, delete sst-platform.lock.json and run this again.
import { execFile, execFileSync } from "node:child_process";
import { copyFileSync, existsSync, readFileSync } from "node:fs";
import { promisify } from "node:util";
import { listen } from "../packages/hosts/local/front.ts";

const PLATFORM = ".sst/platform";
const LOCK = "tools/sst-platform.lock.json";

/** `sst install` looks its provider up by name. This answers with the version that SST itself pins. */
function providerLookup(request: Request): Response {
  if (!new URL(request.url).pathname.startsWith("/@pulumi/aws/")) return new Response(null, { status: 404 });
  const { dependencies } = JSON.parse(readFileSync(`${PLATFORM}/package.json`, "utf8"));
  return Response.json({ name: "@pulumi/aws", version: dependencies["@pulumi/aws"], pulumi: { name: "aws" } });
}

if (!existsSync(`${PLATFORM}/node_modules/.package-lock.json`) || !existsSync(LOCK)) {
  const registry = await listen(providerLookup);
  const offline = { AWS_EC2_METADATA_DISABLED: "true", SST_TELEMETRY_DISABLED: "1", SST_SKIP_DEPENDENCY_CHECK: "1" };
  // With `true` standing in for bun, SST unpacks its platform and leaves the dependencies to npm.
  const withoutBun = { NO_BUN: "", SST_NO_BUN: "", SST_BUN_PATH: "true" };
  await promisify(execFile)("node_modules/.bin/sst", ["install", "--stage", "ci"], {
    env: { ...process.env, ...offline, ...withoutBun, NPM_REGISTRY: registry.url },
  }).finally(registry.close);

  const locked = existsSync(LOCK);
  if (locked) copyFileSync(LOCK, `${PLATFORM}/package-lock.json`);
  const flags = [
    "--ignore-scripts",
    "--no-audit",
    "--no-fund",
    "--omit-lockfile-registry-resolved",
    "--loglevel=error",
  ];
  execFileSync("npm", [locked ? "ci" : "install", ...flags], { cwd: PLATFORM, stdio: "inherit" });
  if (!locked) copyFileSync(`${PLATFORM}/package-lock.json`, LOCK);
}
