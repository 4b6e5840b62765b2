// An agent's answer has been paid for, and exists only in our memory until Postgres has it.

import { ServiceError } from "../../runtime/errors.ts";
import type { Host } from "../../runtime/host.ts";
import { SECOND } from "../../runtime/time.ts";

const FIRST_WAIT = SECOND / 4;
const LONGEST_WAIT = 4 * SECOND;

/** Repeats `work` while Postgres fails it, up to `until`. Work that has been done must do no harm if it runs again. */
export async function keepTrying<Result>(host: Host, until: Date, work: () => Promise<Result>): Promise<Result> {
  for (let waitMs = FIRST_WAIT; ; waitMs = Math.min(2 * waitMs, LONGEST_WAIT)) {
    try {
      return await work();
    } catch (error) {
      const leftMs = until.getTime() - host.now().getTime();
      if (!(error instanceof ServiceError) || leftMs <= 0) throw error;
      await host.sleep(Math.min(waitMs, leftMs));
    }
  }
}
