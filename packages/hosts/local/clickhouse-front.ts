import { identifier, literal } from "../../runtime/clickhouse-sql.ts";
import { messageOf } from "../../runtime/errors.ts";
import { eachBlock, execute, insertData } from "./clickhouse-engine.ts";
import type { Front } from "./front.ts";

const NOT_SETTINGS = [
  "query",
  "database",
  "query_id",
  "user",
  "password",
  "role",
  "default_format",
  "wait_end_of_query",
];
const INSERT = /^\s*(INSERT\s+INTO\s+(?:TABLE\s+)?[^\s(]+(?:\s*\([^)]*\))?)\s*(?:FORMAT\s+(\w+)[ \t]*\r?\n?|VALUES\b)/i;

/** Forerunner lifts the limit on rows for its reads of the whole log or fleet, whose answers can be very large. */
function isLongRead(sql: string, params: URLSearchParams): boolean {
  return (
    params.get("max_rows_to_read") === "0" &&
    !params.has("wait_end_of_query") &&
    params.get("default_format") === "JSONEachRow" &&
    /^\s*SELECT/.test(sql)
  );
}

/** A server logs a query with the values of its parameters, which is where --untagged finds the tenant. */
function withParameters(sql: string, params: URLSearchParams): string {
  return sql.replace(/\{\s*(\w+)\s*:\s*([^{}]+?)\s*\}/g, (placeholder, name: string, type: string) => {
    const value = params.get(`param_${name}`);
    if (value === null) return placeholder;
    return type === "Identifier" ? identifier(value) : `_CAST(${literal(value)}, ${literal(type)})`;
  });
}

interface Listeners {
  /** A statement that may have changed a table. */
  onWrite(): void;
  /** A finished SELECT with a `log_comment`. The engine keeps no query log of its own. */
  onTagged(query: { sql: string; comment: string; ms: number }): Promise<void>;
}

/** ClickHouse's HTTP interface. */
export function clickHouseFront(password: string, database: string, { onWrite, onTagged }: Listeners): Front {
  return async (request) => {
    const { searchParams: params, pathname } = new URL(request.url);
    if (pathname === "/ping") return new Response("Ok.\n");
    const basic = Buffer.from(request.headers.get("authorization")?.split(" ")[1] ?? "", "base64").toString();
    if (![basic.split(":")[1], request.headers.get("x-clickhouse-key"), params.get("password")].includes(password)) {
      return new Response("Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)", { status: 403 });
    }

    const text = Buffer.concat([
      Buffer.from(params.has("query") ? `${params.get("query")}\n` : ""),
      await request.bytes(),
    ]);
    const execution = {
      database: params.get("database") ?? database,
      role: params.get("role") ?? undefined,
      format: params.get("default_format") ?? undefined,
      settings: [...params].filter(([name]) => !NOT_SETTINGS.includes(name)),
    };
    const start = text.subarray(0, 4096).toString();
    const [head, insert, format = "Values"] = INSERT.exec(start) ?? [];
    const startedAt = performance.now();
    try {
      // As on a server, only an answer that waits for its end has a whole summary.
      if (!head && isLongRead(text.toString(), params)) {
        const blocks: Uint8Array[] = [];
        await eachBlock(text.toString(), execution, (block) => blocks.push(block));
        return new Response(Buffer.concat(blocks));
      }
      const result =
        head && insert
          ? await insertData(insert, format, text.subarray(Buffer.byteLength(head)), execution)
          : await execute(text.toString(), execution);
      if (!/^\s*(SELECT|WITH|SHOW|DESC|EXPLAIN)/i.test(start)) onWrite();
      else if (params.get("log_comment"))
        await onTagged({
          sql: withParameters(text.toString(), params),
          comment: params.get("log_comment") ?? "",
          ms: Math.ceil(performance.now() - startedAt),
        });
      const summary = JSON.stringify({
        read_rows: String(result.scannedRows),
        read_bytes: String(result.scannedBytes),
      });
      return new Response(result.data as Uint8Array<ArrayBuffer>, { headers: { "x-clickhouse-summary": summary } });
    } catch (error) {
      return new Response(messageOf(error), { status: 500 });
    }
  };
}
