// Any PostgreSQL, over its own protocol.

import type { ConnectionOptions } from "node:tls";
import type { ClientBase, Pool, PoolClient, PoolConfig } from "pg";
import sql, { type Sql } from "sql-template-tag";
import type { Env } from "../config.ts";
import { ConfigError, messageOf, networkProblem } from "../errors.ts";
import { SECOND } from "../time.ts";
import { inTime } from "../time-limit.ts";
import { connectionTo } from "./connections.ts";
import { type PostgresDriver, PostgresFailure } from "./postgres-driver.ts";
import { certificateProblem, readCertificates, verifiedTls } from "./tls.ts";

/** For a Lambda or a command. With two, a lease can be renewed while another statement waits for its turn. */
const MOST_CONNECTIONS = 2;
/** For the login, and again for the statements that prepare a new connection. */
const CONNECT_LIMIT = 20 * SECOND;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/i;
/** The server is shutting down or starting, or has ended this connection. */
const CONNECTION_ENDED = /^(57P0[123]|08)/;

/** Stricter than `psql` in two ways: `require` verifies the certificate, and `prefer` never falls back to plain text. */
function tlsFor(url: URL, env: Env): ConnectionOptions | false {
  const mode = url.searchParams.get("sslmode") ?? "prefer";
  if (!["disable", "allow", "prefer", "require", "verify-ca", "verify-full"].includes(mode))
    throw new ConfigError("DATABASE_URL: sslmode must be disable, allow, prefer, require, verify-ca or verify-full");
  if (mode === "disable" || (["allow", "prefer"].includes(mode) && LOOPBACK.test(url.hostname))) return false;

  const file = url.searchParams.get("sslrootcert");
  const own =
    file && file !== "system"
      ? [readCertificates("DATABASE_URL: sslrootcert (on Lambda, use STORES_CA in its place)", file)]
      : [];
  return { ...verifiedTls(env, ...own), ...(mode === "verify-ca" && { checkServerIdentity: () => undefined }) };
}

/**
 * The driver can parse dates only in the ISO style. That is set only if the server has another, since a SET makes a
 * pooling proxy tie its client to one server connection.
 */
async function useIsoDates(client: ClientBase): Promise<void> {
  const { rows } = await client.query("show datestyle");
  if (!rows[0].DateStyle.startsWith("ISO")) await client.query("set datestyle = iso");
}

/** For any pool of connections to `url`. A statement that sets no time limit of its own has `limitMs`. */
export function poolConfig(url: URL, env: Env, limitMs: number): PoolConfig {
  const connectMs = Math.min(limitMs, CONNECT_LIMIT);
  // The driver would let these replace the options for TLS.
  const address = new URL(url);
  for (const name of ["ssl", "sslmode", "sslrootcert", "uselibpqcompat"]) address.searchParams.delete(name);
  return {
    connectionString: address.href,
    ssl: tlsFor(url, env),
    connectionTimeoutMillis: connectMs,
    query_timeout: limitMs,
    allowExitOnIdle: true,
    application_name: "forerunner",
    // Not `onConnect`, which pg-boss replaces with its own. The pool discards a connection that fails here.
    verify(client, done) {
      // A connection that breaks fails its statement. With no listener, its error would also end the process.
      client.on("error", () => {});
      inTime(useIsoDates(client), connectMs).then(() => done(), done);
    },
  };
}

let connectionsForEachLock: number | undefined;

/**
 * For a process that runs many handlers at once. Each lock gets a pool of its own, since statements that wait for the
 * scans' lock would otherwise take every connection, and no lease of warming's could be renewed.
 */
export function poolByLock(connections: number): void {
  connectionsForEachLock = connections;
}

/** Waits for a free connection or a new one. One that comes too late goes back to the pool. */
async function checkOut(pool: Pool, limitMs: number): Promise<PoolClient> {
  const connecting = pool.connect();
  try {
    return await inTime(connecting, limitMs);
  } catch (error) {
    connecting.then((client) => client.release()).catch(() => {});
    return explain(error);
  }
}

/** `usualLimitMs` is the pool's own, which callers with more time and with less all share. */
export function pgDriver(url: URL, env: Env, lock: string, usualLimitMs: number): PostgresDriver {
  const config = { ...poolConfig(url, env, usualLimitMs), max: connectionsForEachLock ?? MOST_CONNECTIONS };
  const poolName = connectionsForEachLock ? `${lock} ${url.href}` : url.href;

  async function openPool(): Promise<Pool> {
    // Loaded only now, so that a stage on Neon does not wait for it.
    const { Pool } = await import("pg");
    // An idle connection that breaks is dropped from the pool. With no listener, its error would end the process.
    return new Pool(config).on("error", () => {});
  }

  /** Gives each statement's rows. After a failure the connection is closed, which rolls back what it had begun. */
  async function send(statements: Sql[], limitMs: number): Promise<unknown[][]> {
    const deadline = performance.now() + limitMs;
    const pool = await connectionTo(poolName, openPool, (opened) => opened.end());
    const client = await checkOut(pool, limitMs);
    try {
      const results = await Array.fromAsync(statements, async ({ text, values }) => {
        const query = { text, values, query_timeout: Math.max(deadline - performance.now(), 1) };
        return (await client.query(query)).rows;
      });
      client.release();
      return results;
    } catch (error) {
      client.release(true);
      return explain(error);
    }
  }

  return {
    query: async (statement, limitMs) => (await send([statement], limitMs))[0] ?? [],
    async transact(statements, limitMs) {
      const all = [
        sql`begin isolation level read committed`,
        // If we die between two statements, the server must not keep our locks.
        sql`select set_config('idle_in_transaction_session_timeout', ${limitMs}, true)`,
        ...statements,
        sql`commit`,
      ];
      return (await send(all, limitMs)).at(-2) ?? [];
    },
  };
}

/** Takes what the `pg` driver threw. */
export function failureOf(error: unknown): PostgresFailure {
  const { severity, code } = Object(error) as { severity?: string; code?: string };
  const message = messageOf(error);
  if (severity) return new PostgresFailure(message, { code, isDropped: CONNECTION_ENDED.test(code ?? "") });
  if (/timeout/.test(message)) return new PostgresFailure("no answer in time");
  if (/does not support SSL/.test(message))
    return new PostgresFailure("the server offers no TLS. If plain text will do, add sslmode=disable to DATABASE_URL");
  const refused = certificateProblem(error);
  return new PostgresFailure(refused ?? `${networkProblem(error)}; check DATABASE_URL`, { isDropped: !refused });
}

function explain(error: unknown): never {
  throw failureOf(error);
}
