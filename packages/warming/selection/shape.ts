import * as z from "zod";
import { wholeNumber } from "../../runtime/json.ts";

/** One entry of a selection. */
export const shape = z.object({
  project_id: z.string(),
  shape_id: z.string(),
  /** In the whole selection, from 1. */
  rank: wholeNumber,
  demand: wholeNumber,
  /** JSON text, never parsed on its way to the application: that would round large integers. */
  query: z.string(),
});
export type Shape = z.infer<typeof shape>;
