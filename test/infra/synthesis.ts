import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { Synthesis } from "../../tools/synth.ts";

const REQUIRED = [
  "DATABASE_URL",
  "CLICKHOUSE_URL",
  "UPSTASH_REDIS_REST_URL",
  "UPSTASH_REDIS_REST_TOKEN",
  "FORERUNNER_TOKEN",
];

/** The deployed graph for these variables. Each secret's value is "secret-" and its name. */
export async function synthesize(env: Record<string, string | undefined> = {}): Promise<Synthesis> {
  const secrets = Object.fromEntries(REQUIRED.map((name) => [`SST_SECRET_${name}`, `secret-${name}`]));
  const { stdout } = await promisify(execFile)(process.execPath, ["tools/synth.ts"], {
    env: { AWS_EC2_METADATA_DISABLED: "true", SST_TELEMETRY_DISABLED: "1", ...secrets, ...env },
    maxBuffer: 1e8,
  });
  return JSON.parse(stdout);
}
