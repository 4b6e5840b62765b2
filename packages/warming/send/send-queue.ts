// The part of a pass's list that the sender holds in memory. The whole list may be far too large for that.

import type { Postgres } from "../../runtime/postgres.ts";
import type { OpenPass } from "./passes.ts";
import type { Warm } from "./warms.ts";
import { drawWaiting, readWaiting } from "./warms.ts";

export interface SendQueue {
  /** Not yet sent, in the plan's order. */
  waiting(): Warm[];
  take(warm: Warm): void;
  /** For a warm that is to be sent again. */
  putBack(warm: Warm): void;
  /** For warms whose outcomes have been stored. */
  forget(positions: number[]): void;
  /** For when the stored list is about to change. It drops the waiting warms from memory, and gives those that are under way. */
  release(): Warm[];
  /**
   * Reads on, past the warms of projects that can take none just now. Those of the `paused` projects are dropped, to be
   * read again later. False if there was nothing more to read.
   */
  readMore(busy: string[], paused: string[]): Promise<boolean>;
  /** Draws a warm from the whole list, of any project but those named, and has it wait here. Undefined if there is none. */
  draw(without: string[], round: number): Promise<Warm | undefined>;
}

export function openSendQueue(db: Postgres, pass: OpenPass): SendQueue {
  let waiting: Warm[] = [];
  /** Read, and with no stored outcome yet. By position. */
  const held = new Map<number, Warm>();
  /** Once a read has reached the list's end, only the projects that it passed over can have more. */
  let passedOver: string[] | undefined;

  const add = (warms: Warm[]): void => {
    waiting = waiting.concat(warms).sort((a, b) => a.position - b.position);
  };
  const forget = (positions: number[]): void => {
    for (const position of positions) held.delete(position);
  };
  return {
    waiting: () => waiting,
    take: (warm) => void waiting.splice(waiting.indexOf(warm), 1),
    putBack: (warm) => add([warm]),
    forget,
    release() {
      forget(waiting.map(({ position }) => position));
      [waiting, passedOver] = [[], undefined];
      return [...held.values()];
    },
    async readMore(busy, paused) {
      const blocked = new Set([...busy, ...paused]);
      if (passedOver?.every((project) => blocked.has(project))) return false;

      passedOver = undefined;
      const isPaused = new Set(paused);
      forget(waiting.filter(({ project_id }) => isPaused.has(project_id)).map(({ position }) => position));
      waiting = waiting.filter(({ project_id }) => !isPaused.has(project_id));

      const { warms, hasMore } = await readWaiting(db, pass, { projects: [...blocked], positions: [...held.keys()] });
      for (const warm of warms) held.set(warm.position, warm);
      add(warms);
      if (!hasMore) passedOver = [...blocked];
      return true;
    },
    async draw(projects, round) {
      const isWaiting = new Map(waiting.map((warm) => [warm.position, warm]));
      const taken = [...held.keys()].filter((position) => !isWaiting.has(position));
      const drawn = await drawWaiting(db, pass, { projects, positions: taken }, round);
      if (!drawn || isWaiting.has(drawn.position)) return drawn && isWaiting.get(drawn.position);
      held.set(drawn.position, drawn);
      add([drawn]);
      return drawn;
    },
  };
}
