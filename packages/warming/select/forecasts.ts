// The table `forecasts`: what the latest selection learnt, for planning one project without the selection.

import sql from "sql-template-tag";
import * as z from "zod";
import { model } from "../forecast/chance.ts";
import type { DemandStore } from "../ingest/store.ts";

/** `days` is how far back the selection counted. */
const storedForecast = z.object({ days: z.int(), model });
export type StoredForecast = z.infer<typeof storedForecast>;

export function storeForecast({ db, scope }: DemandStore, { days, model }: StoredForecast): Promise<void> {
  return db.run(sql`
    insert into forecasts values (${scope}, ${days}, ${JSON.stringify(model)})
    on conflict (scope) do update set days = excluded.days, model = excluded.model`);
}

/** Undefined before the first selection. */
export async function readForecast({ db, scope }: DemandStore): Promise<StoredForecast | undefined> {
  const [row] = await db.rows(z.unknown(), sql`select days, model from forecasts where scope = ${scope}`);
  // One that another release stored may not fit this one's forecast. The next selection replaces it.
  return storedForecast.safeParse(row).data;
}
