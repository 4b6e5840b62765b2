// The time of a tick of 600 checks, ten at once, with 200 ms added to each read of ClickHouse.
import { equal } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import sql from "sql-template-tag";
import { DEFAULT_CONCURRENCY } from "../../packages/runtime/topology.ts";
import { range } from "../support/random.ts";
import type { World } from "../support/world.ts";
import { medianMs, row } from "./measure.ts";

export async function tick(world: World) {
  const ids = range(625).map((n) => `p${String(n).padStart(3, "0")}`);
  await world.addProjects(...ids);
  await world.addActive(...ids.filter((_, n) => n % 5));
  world.fault = ({ service }) => (service === "clickhouse" ? sleep(200) : undefined);

  const withCap = async (cap: number) => {
    await world.enable({ max_children_per_tick: cap });
    return medianMs(3, async () => {
      await world.db.run(sql`truncate ticks cascade`);
      await world.db.run(sql`update projects set last_requested_at = null`);
      await world.fire("planner");
      await Promise.all(range(DEFAULT_CONCURRENCY).map(() => world.drain(["check"])));
      equal((await world.decisions()).length, cap * 1.25);
    });
  };
  const [small, large] = [await withCap(48), await withCap(480)];
  return [
    row("tick", "ms", large, null, undefined, `600 checks for a cap of 480, ${DEFAULT_CONCURRENCY} at once`),
    row(
      "tick: growth",
      "times the time at a tenth of the cap",
      large / small,
      null,
      undefined,
      `${Math.round(small)} ms at 48`,
    ),
  ];
}
