// How long `backtest` takes on 10 million events: once they are loaded, and as a whole command that reads Parquet.
import { equal } from "node:assert";
import { execFile } from "node:child_process";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { execute } from "../../packages/hosts/local/clickhouse-engine.ts";
import { DAY } from "../../packages/runtime/time.ts";
import { DEFAULT_RULES, backtest as runBacktest } from "../../packages/suggestions/evidence/backtest.ts";
import { connectEventsTable } from "../../packages/suggestions/projects/events-table.ts";
import { range } from "../support/random.ts";
import type { World } from "../support/world.ts";
import { row, timed } from "./measure.ts";

export async function backtest(world: World) {
  // Project n has n % 1000 + 1 events, in the 14 days before its own scan.
  const scans = range(20_000).map((n) => ({
    family: [String(n)],
    at: new Date(world.ago((n % 7) * DAY)),
    items: n % 3,
    scouts: 0,
    weight: 1,
  }));
  await world.clickhouse(`INSERT INTO events SELECT toString(number),
    toDateTime(${world.ago(0) / 1000}) - number % 7 * 86400 - cityHash64(number, n) % 1209600, 'event' FROM numbers(20000) ARRAY JOIN range(number % 1000 + 1) AS n`);
  const loaded = await timed(() =>
    runBacktest(connectEventsTable(world.host.env), { scans, audits: 0, unseen: 0 }, DEFAULT_RULES, 14),
  );
  equal(loaded.result.rules[4]?.scans_skipped, 0.499);

  const dir = await mkdtemp(join(tmpdir(), "forerunner-"));
  const [eventsFile, scansFile] = [join(dir, "events.parquet"), join(dir, "scans.csv")];
  await writeFile(
    eventsFile,
    (await execute("SELECT * FROM events", { database: world.database, format: "Parquet" })).data,
  );
  await writeFile(
    scansFile,
    ["project_id,scanned_at,items", ...scans.map(({ family, at, items }) => [family, at.toISOString(), items])].join(
      "\n",
    ),
  );
  const command = ["bin/forerunner.js", "backtest", "--json", "--events", eventsFile, "--scans", scansFile];
  const whole = await timed(() => promisify(execFile)(process.execPath, command, { env: {} })).finally(() =>
    rm(dir, { recursive: true }),
  );
  equal(JSON.stringify(JSON.parse(whole.result.stdout).rules), JSON.stringify(loaded.result.rules));
  return [
    row(
      "backtest",
      "ms",
      loaded.ms,
      30_000,
      1,
      `20,000 projects over ${await world.clickhouse("SELECT count() FROM events")} events`,
    ),
    row(
      "backtest: from files",
      "ms",
      whole.ms,
      30_000,
      1,
      "the whole command, with starting the engines and loading Parquet",
    ),
  ];
}
