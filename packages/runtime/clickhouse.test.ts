import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import { expect, onTestFinished, test, vi } from "vitest";
import * as z from "zod";
import { connectClickHouse } from "./clickhouse.ts";

const STATEMENT = { sql: "SELECT 1", seconds: 10 };

async function clickHouseThat(answers: RequestListener) {
  const server = createServer(answers);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return connectClickHouse({ CLICKHOUSE_URL: `http://127.0.0.1:${server.address().port}` }, { isInHurry: true });
}

test("an answer that goes silent after its first row fails at the statement's limit, and its connection is closed", {
  timeout: 5000,
}, async () => {
  const closed = Promise.withResolvers();
  const clickhouse = await clickHouseThat((_, response) => response.on("close", closed.resolve).write('{"n":1}\n'));
  const rows = clickhouse.stream(z.unknown(), STATEMENT);
  await rows.next();
  vi.useFakeTimers({ toFake: ["setTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const failure = expect(rows.next()).rejects.toThrow("ClickHouse: no answer in time");
  await vi.advanceTimersByTimeAsync(15_000);
  await failure;
  await closed.promise;
});

test.each([
  ["max_execution_time", "shouldn't be greater than 5"],
  ["use_query_cache", "should not be changed"],
])("a constraint on %s is named as the cause of error 452", async (setting, constraint) => {
  const clickhouse = await clickHouseThat((_, response) =>
    response
      .writeHead(500)
      .end(
        `Code: 452. DB::Exception: Setting ${setting} ${constraint}. (SETTING_CONSTRAINT_VIOLATION) (version 25.8.1.1)`,
      ),
  );
  await expect(clickhouse.rows(z.unknown(), STATEMENT)).rejects.toThrow(
    `constraint that forbids our value for ${setting}.`,
  );
});
