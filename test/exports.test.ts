// What we read back from an export must be what the exporter holds.
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { eventsFile } from "../packages/cli/data/events-file.ts";
import { execute } from "../packages/hosts/local/clickhouse-engine.ts";
import { postHogLog, readEvents, read as readFile } from "./support/files.ts";

const withNames = ["CSV", "TSV", "CustomSeparated", "JSONCompactEachRow", "JSONCompactStringsEachRow"];
const FORMATS = [
  ...withNames.flatMap((format) => [`${format}WithNames`, `${format}WithNamesAndTypes`]),
  ...["JSONEachRow", "JSONStringsEachRow", "JSON", "JSONStrings", "JSONCompact", "JSONCompactStrings", "Parquet"],
];

const text = (value: string) => `unhex('${Buffer.from(value).toString("hex")}')`;
const write = async (rows: string[], format: string, settings = []) => {
  const sql = `SELECT * EXCEPT n FROM (${rows.map((row, n) => `SELECT ${n} AS n, ${row}`).join(" UNION ALL ")}) ORDER BY n`;
  return (await execute(sql, { format, settings })).data;
};
const read = async (kind, rows: string[], format: string, settings = []) =>
  readFile(kind, await write(rows, format, settings));

const AWKWARD = [...'""\'\\\\\t\n\r\0\b\v,;| /Nn{}[]é😀à\u2028\ufffd\ufeff\u0085', "NULL", "a", "7"];
const awkward = fc.string({ unit: fc.constantFrom(...AWKWARD), maxLength: 8 });
/** As the docs say, the spaces and padding around a name or an id are dropped. */
const trimmed = (name: string) => name.replace(/\0+$/, "").trim();

const ids = fc.constantFrom(
  fc.bigInt(2n ** 53n - 9n, 2n ** 64n - 1n).map((id) => [`toUInt64('${id}')`, `${id}`]),
  fc.integer().map((id) => [`toNullable(toInt32(${id}))`, `${id}`]),
  fc.uuid().map((id) => [`toUUID('${id}')`, id]),
  fc.bigInt(-(10n ** 19n), 10n ** 37n).map((id) => [`toDecimal128('${id}', 0)`, `${id}`]),
  fc.stringMatching(/^[a-z]{1,3}$/).map((id) => [`toLowCardinality('x${id}')`, `x${id}`]),
  fc.stringMatching(/^[a-z]{1,3}$/).map((id) => [`toFixedString('é${id}', 6)`, `é${id}`]),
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

test.each(FORMATS)("ids and times of any type that ClickHouse writes as %s read back the same", async (format) => {
  const tables = fc.tuple(ids, times).chain(([id, time]) =>
    fc.array(
      fc.tuple(
        id,
        time,
        awkward.map((name) => `${name}.`),
      ),
      { minLength: 1, maxLength: 12, size: "max" },
    ),
  );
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
        rows.map(([[, id], [, time], name]) => [id, time, trimmed(name)]),
      );
    }),
    { seed: 1, numRuns: 6 },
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
      expect(await read(postHogLog, rows, format)).toEqual(
        comments.map((comment) => ({
          id: "q",
          time: 1798639200000,
          type: "QueryFinish",
          isInitial: true,
          kind: "Select",
          comment,
          ms: 1200,
          fromQueryCache: true,
        })),
      );
    }),
    { seed: 1, numRuns: 2 },
  );
});

test.each(FORMATS)("bytes that are not UTF-8 are refused in an id from %s, and marked in a name", async (format) => {
  const bad = "unhex('61ff')";
  expect(await read(eventsFile(), [`1 AS team_id, 0 AS timestamp, ${bad} AS event`], format)).toEqual([
    ["1", 0, "a\ufffd"],
  ]);
  await expect(read(eventsFile(), [`${bad} AS team_id, 0 AS timestamp`], format)).rejects.toThrow(
    /line \d: team_id: .* is not UTF-8/,
  );
});

/** Mostly quotes, since it is their pairs across rows that a reader could take for one cell. */
const quotes = fc.string({ unit: fc.constantFrom('"', '"', '"', "\\", "t", ",", "😀"), maxLength: 5 });
const anyName = fc.oneof(awkward, quotes, fc.constantFrom('"a""b"', '"open', 'screen 15"', "\\N"));
/** With a letter, since a blank id is no project's. */
const anyId = fc.tuple(anyName, anyName).map(([before, after]) => `${before}x${after}`.replaceAll("\ufffd", ""));

/** What other writers of tab-separated text would make of a cell. A file that they could have written has two readings. */
const unquoted = (cell: string) => (/^"([^"]|"")*"$/.test(cell) ? cell.slice(1, -1).replaceAll('""', '"') : cell);
const couldBeQuoted = (cells: string[]) => cells.every((cell) => !cell.includes('"') || unquoted(cell) !== cell);
const couldBeEscaped = (cells: string[]) => cells.every((cell) => /^([^\\]|\\[\\'tnrbfv0])*$|^\\N$/s.test(cell));

test.each([...FORMATS, "TSVRawWithNames", "TSVRawWithNamesAndTypes"])(
  "every row of any names and ids comes back from %s",
  async (format) => {
    const isRaw = format.includes("Raw");
    const fit = (cell: string) => (isRaw ? cell.replace(/[\t\n\r]/g, "") : cell);
    const tables = fc.array(fc.tuple(anyId.map(fit), anyName.map(fit)), { minLength: 1, maxLength: 6 });
    const isText = /^(CSV|TSV|Custom)/.test(format);
    await fc.assert(
      fc.asyncProperty(tables, fc.boolean(), async (rows, nameFirst) => {
        const selected = rows.map(([id, name], n) => {
          const columns = [`${text(id)} AS team_id`, `toDateTime(${n}, 'UTC') AS timestamp`, `${text(name)} AS event`];
          return (nameFirst ? columns.reverse() : columns).join();
        });
        const events = await readEvents(await write(selected, format));
        expect(events.map(([, time]) => time)).toEqual(rows.map((_, n) => n * 1000));

        const cells = rows.flat();
        const hasTwoReadings =
          (/^(TSV|Custom)/.test(format) && cells.some((cell) => cell.includes('"') && couldBeQuoted([cell]))) ||
          (isRaw && cells.some((cell) => cell.includes("\\") && couldBeEscaped([cell])));
        // Where it is not escaped, \N is how a null is written.
        const asRead = (name: string) => (name === "\\N" && (isRaw || format.startsWith("CSV")) ? "" : trimmed(name));
        if (!hasTwoReadings)
          expect(events.map(([id, , name]) => [id, name])).toEqual(
            rows.map(([id, name]) => [trimmed(id), asRead(name)]),
          );
      }),
      { seed: 1, numRuns: isText ? 20 : 4 },
    );
  },
);

test.each([
  ["toDecimal32(7, 0)", "7"],
  ["toDecimal64('-123456789012345678', 0)", "-123456789012345678"],
  ["toDecimal128('1234567890123456789', 9)", "1234567890123456789"],
  [
    "toNullable(toDecimal256('12345678901234567890123456789012345678901', 2))",
    "12345678901234567890123456789012345678901",
  ],
  ["toInt64('-9223372036854775807')", "-9223372036854775807"],
  ["toUInt64('18446744073709551615')", "18446744073709551615"],
  ["toUInt32(4294967295)", "4294967295"],
  ["toFloat64(9007199254740991)", "9007199254740991"],
  ["toFloat32(16777215)", "16777215"],
  ["toFixedString('acme', 16)", "acme"],
  ["toUUID('01234567-89ab-cdef-0123-456789abcdef')", "01234567-89ab-cdef-0123-456789abcdef"],
  ["CAST('acme', 'Enum8(''acme'' = 1)')", "acme"],
])("Parquet's %s is the id, the name and the tag %s", async (value, exact) => {
  for (const asBytes of ["0", "1"]) {
    const settings = [
      ["output_format_parquet_fixed_string_as_fixed_byte_array", asBytes],
      ["output_format_parquet_string_as_string", asBytes],
    ];
    const row = [`${value} AS team_id, toDateTime(0) AS timestamp, ${value} AS event`];
    expect(await read(eventsFile(), row, "Parquet", settings)).toEqual([[exact, 0, exact]]);
  }
  const nested = [
    `CAST(tuple(map('id', ${value})), 'Tuple(team Map(String, ' || toTypeName(${value}) || '))') AS p, 0 AS timestamp`,
  ];
  expect(await read(eventsFile({ projectColumn: "p.team.id" }), nested, "Parquet")).toEqual([[exact, 0, ""]]);
});

test.each([
  ["toFloat64(9007199254740993)", "too large to have kept all its digits"],
  ["toFloat32(16777217)", "too large to have kept all its digits"],
  ["toDecimal64(1.5, 4)", "1.5 is neither text nor an integer"],
  ["toUInt128(7)", "bytes that are not text"],
])("Parquet's %s is refused as an id", async (value, cause) => {
  await expect(read(eventsFile(), [`${value} AS team_id, 0 AS timestamp`], "Parquet")).rejects.toThrow(cause);
});

test.each([
  [`CAST('{"ids":[1.25],"team_id":9007199254740993}', 'JSON')`],
  ["CAST(([1.25], 9007199254740993), 'Tuple(ids Array(Decimal(9, 4)), team_id Int64)')"],
  [`toFixedString('{"ids":[1.25],"team_id":9007199254740993}', 64)`],
])("a tag that Parquet holds as %s keeps every digit", async (tag) => {
  const row = [`toDecimal64('1798639200.123', 3) AS event_time, ${tag} AS log_comment, 1.234 AS query_duration_ms`];
  const [{ time, comment, ms }] = await read(postHogLog, row, "Parquet", [
    ["output_format_json_quote_64bit_integers", "0"],
  ]);
  expect([time, comment, ms]).toEqual([1798639200123, '{"ids":[1.25],"team_id":9007199254740993}', 1]);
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

test.each(FORMATS)(
  "comments that are not JSON, and SQL text, come back from %s beside those that are",
  async (format) => {
    const comments = [
      JSON.stringify({ team_id: 2, query: { filter: '^/blog/\\d+ it\'s "so"\n' } }),
      "backup of 'C:\\data'\tat\nnoon",
      "SELECT day, type, event_time, log_comment\nFROM t -- it's\nWHERE match(page, '\\\\d+') GROUP BY day, type",
      '{"cut short":"C:\\',
    ];
    const rows = comments.map((comment) => `toDateTime(0, 'UTC') AS event_time, ${text(comment)} AS log_comment`);
    expect((await read(postHogLog, rows, format)).map(({ comment }) => comment)).toEqual(comments);
  },
);

const parquetOf = async (rows: number, name = "view") =>
  (
    await execute(`SELECT number AS team_id, 0 AS timestamp, '${name}' AS event FROM numbers(${rows})`, {
      format: "Parquet",
      settings: [["output_format_parquet_compression_method", "none"]],
    })
  ).data;

test.each([
  [10, 10],
  [10, 200_000],
  [200_000, 10],
])("Parquet files of %i and %i rows that were joined end to end are refused", async (first, second) => {
  const joined = Buffer.concat([await parquetOf(first), await parquetOf(second)]);
  await expect(readEvents(joined)).rejects.toThrow("several Parquet files joined end to end");
});

test("a Parquet cell that looks like the seam of two files is read", async () => {
  expect(await readEvents(await parquetOf(1, "PAR1PAR1"))).toEqual([["0", 0, "PAR1PAR1"]]);
});
