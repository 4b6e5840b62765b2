// Real PostgreSQL and Redis behind the local stack's fronts. PGlite runs one transaction at a time, which hides races.
import { randomUUID } from "node:crypto";
import pg from "pg";
import { createClient } from "redis";
import type { PostgresEngine } from "../../packages/hosts/local/postgres.ts";
import type { RedisEngine } from "../../packages/hosts/local/redis.ts";

/** A database of its own on the server at `url`, dropped on close. */
export async function serverPostgres(url: string): Promise<PostgresEngine> {
  const name = `test_${randomUUID().replaceAll("-", "")}`;
  const admin = new pg.Pool({ connectionString: url });
  await admin.query(`create database ${name}`);
  const pool = new pg.Pool({
    connectionString: new URL(name, url).href,
    max: 20,
    types: { getTypeParser: () => String },
  });
  return {
    async transact(statements) {
      const client = await pool.connect();
      try {
        await client.query("begin");
        const results = [];
        for (const { query, params } of statements)
          results.push(await client.query({ text: query, values: params, rowMode: "array" }));
        await client.query("commit");
        return results;
      } catch (error) {
        await client.query("rollback");
        throw error;
      } finally {
        client.release();
      }
    },
    async close() {
      await pool.end();
      await admin.query(`drop database ${name}`);
      await admin.end();
    },
  };
}

/** Test workers and benchmarks that run at the same time each have their own numbered database on the server at `url`. */
export async function serverRedis(url: string): Promise<RedisEngine> {
  const database = Number(process.env.VITEST_POOL_ID ?? process.env.BENCHMARK_NUMBER ?? 0);
  const client = await createClient({ url, RESP: 2, database }).connect();
  return { command: (...command) => client.sendCommand(command), close: () => client.close() };
}
