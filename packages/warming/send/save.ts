// Every few seconds the sender stores its progress, renews its lease, and reads what others have changed.

import { LEASE } from "../../runtime/lease.ts";
import { SECOND } from "../../runtime/time.ts";
import { readWarmingSettings } from "../settings.ts";
import { pausesOf } from "./attribution.ts";
import { refreshRequested } from "./requested.ts";
import type { Sending } from "./sending.ts";
import { noteStoreFailure } from "./sending.ts";
import { saveProgress } from "./warms.ts";

const SAVE_EVERY = 3 * SECOND;

export async function keepSaving(sending: Sending, finished: AbortSignal): Promise<void> {
  for (;;) {
    await sending.host.sleep(SAVE_EVERY, finished);
    if (finished.aborted) return;
    await save(sending).catch((error) => {
      noteStoreFailure(sending, error);
      // By now the lease has run out, and another sender may be at work.
      if (sending.host.now().getTime() - sending.savedAt > LEASE) sending.ending ??= "hand_on";
    });
    sending.change.resolve();
  }
}

/** Stores the outcomes so far, and reads what has changed meanwhile. If it fails, they are kept for the next save. */
export async function save(sending: Sending): Promise<void> {
  const { host, db, pass, progress, attribution, unsaved, queue } = sending;
  const now = host.now();
  const count = unsaved.length;
  // A warm that was put back may have been tried again since, and only its latest try counts.
  const ended = [...new Map(unsaved.map((warm) => [warm.position, warm])).values()];
  const pauses = { ...pausesOf(attribution, now.getTime()), causes: [...sending.causes] };
  const { is_open, deleted } = await saveProgress(db, pass, { ...progress, pauses }, ended, now);
  unsaved.splice(0, count);
  queue.forget(ended.filter(({ is_put_back }) => !is_put_back).map(({ position }) => position));

  const [isOurs, settings] = await Promise.all([sending.keepAlive(), readWarmingSettings(db)]);
  sending.barred = new Set([...deleted, ...settings.BLOCKLIST]);
  if (pass.requested) await refreshRequested(sending);
  sending.savedAt = host.now().getTime();
  if (!is_open || !isOurs) sending.ending = "hand_on";
  else if (!settings.WARMING_ENABLED) sending.ending ??= { stopped: "warming was switched off" };
}
