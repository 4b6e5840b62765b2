import { createClient } from "@clickhouse/client";
import { expect, onTestFinished, test } from "vitest";
import { useWorld } from "../../../test/support/use-world.ts";
import { asUntagged } from "../../warming/ingest/untagged.ts";

const world = await useWorld();

test("--untagged finds the tenant of a query that the local stack logged, also in a parameter", async () => {
  const client = createClient({ url: world.host.env.CLICKHOUSE_URL, clickhouse_settings: { log_comment: "app" } });
  onTestFinished(() => client.close());
  const count = "SELECT count() FROM events WHERE team_id";
  for (const query of [`${count} = 'acme'`, `${count} = {org:String}`])
    await (await client.query({ query, query_params: { org: "globex" } })).text();

  const { source } = asUntagged(await world.reader(), "team_id");
  const tenants = await world.clickhouse(`SELECT JSONExtractString(log_comment, 'tenant') FROM ${source} ORDER BY 1`);
  expect(tenants.split("\n")).toEqual(["acme", "globex"]);
});
