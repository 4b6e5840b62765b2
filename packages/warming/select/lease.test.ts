import sql from "sql-template-tag";
import { beforeEach, expect, test } from "vitest";
import { select, selectionScans } from "../../../test/support/demand.ts";
import { range } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { HOUR, plus, SECOND } from "../../runtime/time.ts";

const world = await useWorld();
const ONE = [{ project_id: "1", demand: 2 }];
beforeEach(() => world.addLog(world.runs(1, { kind: "WebQ" }, 2)));

test("readers that miss together read the log once", { tags: "race" }, async () => {
  expect(await Promise.all(range(4).map(() => select(world)))).toMatchObject(range(4).map(() => ONE));
  expect(selectionScans(world)).toBe(1);
});

test("while a dead holder has the lease, warming uses the expired selection; then the lease expires", async () => {
  await select(world);
  world.advance(7 * HOUR);
  await world.db.run(sql`insert into leases values ('query_log', gen_random_uuid(), ${plus(world.time, 20 * SECOND)})`);
  expect([await select(world, { mayLag: true }), selectionScans(world)]).toMatchObject([ONE, 1]);
  world.advance(20 * SECOND);
  expect([await select(world), selectionScans(world)]).toMatchObject([ONE, 2]);
});
