import { expect, test } from "vitest";
import { execute } from "../hosts/local/clickhouse-engine.ts";
import { ERROR_CODES } from "./clickhouse-errors.ts";

test("each error has the name that ClickHouse gives its code", async () => {
  const names = await execute(`SELECT errorCodeToName(toInt32(arrayJoin([${Object.values(ERROR_CODES)}])))`);
  expect(names.text().trim().split("\n")).toEqual(Object.keys(ERROR_CODES));
});
