// What we read back from an export must be what the exporter holds.
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { eventsFile, queryLogFile } from "../packages/cli/data/kinds.ts";
import { readFileAs } from "../packages/files/read.ts";
import { execute } from "../packages/local/clickhouse-engine.ts";
import { scratchFile } from "./support/cli.ts";

const withNames = ["CSV", "TSV", "CustomSeparated", "JSONCompactEachRow", "JSONCompactStringsEachRow"];
const FORMATS = [
  ...withNames.flatMap((format) => [`${format}WithNames`, `${format}WithNamesAndTypes`]),
  ...["JSONEachRow", "JSONStringsEachRow", "JSON", "JSONStrings", "JSONCompact", "JSONCompactStrings", "Parquet"],
];

const text = (value: string) => `unhex('${Buffer.from(value).toString("hex")}')`;
const read = async (kind, rows: string[], format: string, settings = []) => {
  const sql = `SELECT * EXCEPT n FROM (${rows.map((row, n) => `SELECT ${n} AS n, ${row}`).join(" UNION ALL ")}) ORDER BY n`;
  return Array.fromAsync(
    readFileAs(await scratchFile("export", (await execute(sql, { format, settings })).data), kind),
  );
};

const AWKWARD = [...'""\'\\\\\t\n\r\0\b\v,;| /Nn{}[]é😀à\u2028\ufffd\ufeff\u0085', "NULL", "a", "7"];
const awkward = fc.string({ unit: fc.constantFrom(...AWKWARD), maxLength: 8 });
/** Alone, in a tab-separated file, `"a""b"` is a spreadsheet's cell, and CSV's `"\N"` is a null that one has saved. */
const names = awkward.filter((name) => !/^\s*".*"".*"\s*$|^\s*"""|"""\s*$|^\\N$/s.test(name));

const ids = fc.constantFrom(
  fc.bigInt(2n ** 53n - 9n, 2n ** 64n - 1n).map((id) => [`toUInt64('${id}')`, `${id}`]),
  fc.integer().map((id) => [`toNullable(toInt32(${id}))`, `${id}`]),
  fc.uuid().map((id) => [`toUUID('${id}')`, id]),
  awkward.map((id) => [`toLowCardinality(${text(`x${id}x`)})`, `x${id}x`]),
);
const times = fc.constantFrom(
  fc.nat(4e9).map((s) => [`toDateTime(${s})`, s * 1000]),
  fc.nat(4e12).map((ms) => [`fromUnixTimestamp64Milli(toInt64(${ms}), 'UTC')`, ms]),
  fc.nat(4e12).map((ms) => [`toNullable(fromUnixTimestamp64Nano(toInt64(${ms}000123), 'UTC'))`, ms]),
  fc.integer({ min: 1e12, max: 1.9e12 }).map((ms) => [`toInt64(${ms}000000)`, ms]),
  fc.nat(40_000).map((day) => [`toDate32('1970-01-01') + ${day}`, day * 86_400_000]),
);
const unused = fc.subarray([
  "unhex('ff00c3') AS bytes",
  "['a\"', 'b,c'] AS list",
  "map('k', 'it''s') AS settings",
  "toIPv6('::1') AS address",
  "CAST(NULL, 'Nullable(Float64)') AS nothing",
  "toDecimal64(1.5, 3) AS price",
  "toFixedString('a', 3) AS code",
]);

test.each(FORMATS)("events that ClickHouse writes as %s read back the same", async (format) => {
  const tables = fc
    .tuple(ids, times)
    .chain(([id, time]) => fc.array(fc.tuple(id, time, names), { minLength: 1, maxLength: 12, size: "max" }));
  const spelling = fc.constantFrom("simple", "iso");
  await fc.assert(
    fc.asyncProperty(tables, unused, spelling, async (rows, others, times) => {
      const selected = rows.map(([[id], [time], name]) =>
        [
          ...others.slice(0, 2),
          `${id} AS team_id`,
          `${time} AS timestamp`,
          ...others.slice(2),
          `${text(name)} AS event`,
        ].join(),
      );
      expect(await read(eventsFile(), selected, format, [["date_time_output_format", times]])).toEqual(
        rows.map(([[, id], [, time], name]) => [id, time, name.trim()]),
      );
    }),
    { seed: 1, numRuns: 12 },
  );
});

test.each([...FORMATS, "TSVRawWithNames"])("a whole query log, with its tuple, reads back from %s", async (format) => {
  await fc.assert(
    fc.asyncProperty(fc.array(awkward, { minLength: 1, maxLength: 5 }), async (filters) => {
      const comments = filters.map((filter) => JSON.stringify({ query: { filter: `\\d${filter}` } }));
      const rows = comments.map(
        (comment) => `CAST('QueryFinish', 'Enum8(''QueryStart'' = 1, ''QueryFinish'' = 2)') AS type,
          toDateTime(1798639200) AS event_time, unhex('ff') AS query, 'q' AS query_id, toUInt8(1) AS is_initial_query,
          ${text(comment)} AS log_comment, (1, 2, generateUUIDv4()) AS transaction_id, toUInt64(1200) AS query_duration_ms,
          CAST('Read', 'Enum8(''None'' = 1, ''Read'' = 3)') AS query_cache_usage`,
      );
      expect(await read(queryLogFile, rows, format)).toEqual(
        comments.map((comment) => ["q", 1798639200000, "QueryFinish", true, "Select", comment, 1200, true]),
      );
    }),
    { seed: 1, numRuns: 4 },
  );
});

test.each(FORMATS)("bytes that are not UTF-8 in a column that we use are not passed on from %s", async (format) => {
  const rows = read(eventsFile(), ["1 AS team_id, now() AS timestamp, unhex('61ff') AS event"], format);
  // ClickHouse itself replaces them in a JSON document.
  if (/^JSON(Compact)?(Strings)?$/.test(format)) expect(await rows).toMatchObject([{ 2: "a\ufffd" }]);
  else await expect(rows).rejects.toThrow(/line \d: event: is not UTF-8/);
});

test.each(FORMATS.filter((format) => /Types|^JSON$/.test(format)))(
  "a zone that only %s's types name is not taken for UTC",
  async (format) => {
    const row = ["1 AS team_id, toDateTime(1798639200, 'Asia/Tokyo') AS timestamp"];
    await expect(read(eventsFile(), row, format)).rejects.toThrow('23:00:00 Asia/Tokyo" is not a time');
    expect(await read(eventsFile(), row, format, [["date_time_output_format", "iso"]])).toEqual([
      ["1", 1798639200000, ""],
    ]);
  },
);

test("any tuple is found by the row of types, and named as the likely cause without it", async () => {
  const row = ["(1, ('a', 2)) AS pair, 1 AS team_id, toDateTime(0) AS timestamp"];
  expect(await read(eventsFile(), row, "CSVWithNamesAndTypes")).toEqual([["1", 0, ""]]);
  await expect(read(eventsFile(), row, "CSVWithNames")).rejects.toThrow(/line 2: .* tuple/);
});

test.each(["Parquet", "JSONEachRow", "CSVWithNames"])("a dotted path reaches into JSON text in %s", async (format) => {
  const row = [`'{"account":{"id":9007199254740993},"time":1798639200}' AS properties`];
  const kind = eventsFile({ projectColumn: "properties.account.id", timeColumn: "properties.time" });
  expect(await read(kind, row, format)).toEqual([["9007199254740993", 1798639200000, ""]]);
});

test.each(["Native", "RowBinaryWithNamesAndTypes", "TSKV", "Vertical", "JSONColumns", "Markdown", "Values"])(
  "%s, which we do not read, is refused",
  async (format) => {
    await expect(read(eventsFile(), ["1 AS team_id, now() AS timestamp"], format)).rejects.toMatchObject({
      name: "InputError",
    });
  },
);
