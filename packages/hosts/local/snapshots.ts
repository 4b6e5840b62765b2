// The embedded ClickHouse, Redis and queues live in memory. These save them to a folder and bring them back.

import { existsSync } from "node:fs";
import { appendFile, mkdtemp, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { identifier } from "../../runtime/clickhouse-sql.ts";
import type { Execution } from "./clickhouse-engine.ts";
import { ANY_PARTITIONS, eachBlock, execute, insertData } from "./clickhouse-engine.ts";
import { type HeldMessage, LOCAL_QUEUES, type LocalQueue, type Queues } from "./queues.ts";
import type { RedisEngine } from "./redis.ts";

/** A kill in mid-write leaves the earlier file whole. */
export async function replaceFile(path: string, text: string): Promise<void> {
  await writeFile(`${path}.new`, text, { mode: 0o600, flush: true });
  await rename(`${path}.new`, path);
}

async function readJson<Value>(path: string): Promise<Value | undefined> {
  return existsSync(path) ? JSON.parse(await readFile(path, "utf8")) : undefined;
}

export function saveApiPort(dir: string, port: number): Promise<void> {
  return replaceFile(join(dir, "api-port"), String(port));
}

/** 0 if the folder has none yet. */
export async function restoreApiPort(dir: string): Promise<number> {
  return (await readJson<number>(join(dir, "api-port"))) ?? 0;
}

const PIECE_BYTES = 32_000_000;

interface SavedTables {
  folder: string;
  tables: { database: string; name: string; create: string; has_rows: number }[];
}

/** Saves into a new folder, and then points `clickhouse.json` at it. */
async function writeTables(dir: string): Promise<void> {
  const listing = await execute(
    `SELECT database, name, create_table_query AS create,
      multiIf(
        -- Without TO, it keeps its rows in a table that comes and goes with it. They are read and written through the view.
        engine = 'MaterializedView', NOT match(create, '^CREATE MATERIALIZED VIEW [^(]+ TO '),
        engine LIKE '%View', 0,
        -- These do not count their rows.
        engine IN ('TinyLog', 'Log', 'StripeLog'), 1,
        ifNull(total_rows, 0) > 0
      ) AS has_rows
    FROM system.tables
    WHERE (lower(database) NOT IN ('system', 'information_schema') OR (database = 'system' AND name LIKE 'query_log%'))
      AND name NOT IN (SELECT arrayJoin([concat('.inner_id.', toString(uuid)), concat('.inner.', name)]) FROM system.tables WHERE engine = 'MaterializedView')
    -- A materialized view is made after the rows that it has already seen are back, and before the plain views that may read it.
    ORDER BY engine LIKE '%View', engine = 'View', metadata_modification_time`,
    { format: "JSON" },
  );
  const saved: SavedTables = {
    folder: basename(await mkdtemp(join(dir, "clickhouse-"))),
    tables: JSON.parse(listing.text()).data,
  };
  for (const [index, { database, name, has_rows }] of saved.tables.entries()) {
    if (!has_rows) continue;
    // In pieces, since the engine has no room for a large table twice.
    let [piece, bytes] = [0, 0];
    const settings: Execution["settings"] = [
      ["max_threads", "1"],
      ["max_block_size", "8192"],
    ];
    await eachBlock(`SELECT * FROM ${identifier(name)}`, { database, format: "Native", settings }, (block) => {
      if (bytes > PIECE_BYTES) [piece, bytes] = [piece + 1, 0];
      bytes += block.length;
      return appendFile(join(dir, saved.folder, `${index}.${piece}.native`), block);
    });
  }
  await replaceFile(join(dir, "clickhouse.json"), JSON.stringify(saved));
}

export async function saveClickHouse(dir: string): Promise<void> {
  try {
    await writeTables(dir);
  } finally {
    // Also after a failure, or the half-written folders of repeated tries would fill whatever room is made.
    const inUse = (await readJson<SavedTables>(join(dir, "clickhouse.json")))?.folder;
    for (const name of await readdir(dir)) {
      if (/^clickhouse-\w{6}$/.test(name) && name !== inUse) await rm(join(dir, name), { recursive: true });
    }
  }
}

export async function restoreClickHouse(dir: string): Promise<void> {
  const saved = await readJson<SavedTables>(join(dir, "clickhouse.json"));
  if (!saved) return;
  const files = await readdir(join(dir, saved.folder));
  for (const [index, { database, name, create }] of saved.tables.entries()) {
    await execute(`CREATE DATABASE IF NOT EXISTS ${identifier(database)}`);
    await execute(create);
    for (const file of files.filter((one) => one.startsWith(`${index}.`))) {
      const data = await readFile(join(dir, saved.folder, file));
      await insertData(`INSERT INTO ${identifier(name)}`, "Native", data, { database, settings: ANY_PARTITIONS });
    }
  }
}

type SavedKey = [key: string, value: string, expiresAt: number];

export async function saveRedis(dir: string, redis: RedisEngine): Promise<void> {
  const keys: SavedKey[] = [];
  for (const key of (await redis.command("KEYS", "*")) as string[]) {
    const value = await redis.command("GET", key).catch(() => null);
    if (typeof value === "string") keys.push([key, value, Number(await redis.command("PEXPIRETIME", key))]);
  }
  await replaceFile(join(dir, "redis.json"), JSON.stringify(keys));
}

export async function restoreRedis(dir: string, redis: RedisEngine): Promise<void> {
  for (const [key, value, expiresAt] of (await readJson<SavedKey[]>(join(dir, "redis.json"))) ?? []) {
    await redis.command("SET", key, value, ...(expiresAt > 0 ? ["PXAT", String(expiresAt)] : []));
  }
}

export async function saveQueues(dir: string, queues: Queues): Promise<void> {
  const held = await Promise.all(LOCAL_QUEUES.map(async (queue) => [queue, await queues.held(queue)]));
  await replaceFile(join(dir, "queues.json"), JSON.stringify(held));
}

export async function restoreQueues(dir: string, queues: Queues): Promise<void> {
  for (const [queue, messages] of (await readJson<[LocalQueue, HeldMessage[]][]>(join(dir, "queues.json"))) ?? []) {
    for (const { body, delayUntil = 0 } of messages) {
      await queues.call("SendMessage", queue, {
        MessageBody: body,
        DelaySeconds: Math.ceil(Math.max(delayUntil - Date.now(), 0) / 1000),
      });
    }
  }
}
