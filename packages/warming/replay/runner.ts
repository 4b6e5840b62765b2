// Runs a replay's trials: those of a large log side by side on several cores, and those of a small one in turn.

import { availableParallelism } from "node:os";
import { extname } from "node:path";
import { Tinypool } from "tinypool";
import type { Outcome, Setup, Trial } from "./trial.ts";
import { trialsOf } from "./trial.ts";

/** Under this many variants, starting threads takes as long as they save. */
const MANY_VARIANTS = 3000;
/** Each thread holds a copy of the log. */
const MOST_THREADS = 4;

export interface Runner extends Setup, AsyncDisposable {
  run(trial: Trial): Promise<Outcome>;
}

function inThreads(setup: Setup, threads: number): Runner {
  const pool = new Tinypool({
    // A checkout runs TypeScript, and an installed package JavaScript.
    filename: new URL(`trial-thread${extname(import.meta.url)}`, import.meta.url).href,
    workerData: setup,
    minThreads: threads,
    maxThreads: threads,
  });
  return { ...setup, run: (trial) => pool.run(trial), [Symbol.asyncDispose]: () => pool.destroy() };
}

function inTurn(setup: Setup): Runner {
  const run = trialsOf(setup);
  let last: Promise<unknown> = Promise.resolve();
  return {
    ...setup,
    run(trial) {
      const outcome = last.then(() => run(trial));
      last = outcome;
      return outcome;
    },
    async [Symbol.asyncDispose]() {},
  };
}

function threadsFor({ replay }: Setup): number {
  return replay.log.length < MANY_VARIANTS ? 1 : Math.min(availableParallelism(), MOST_THREADS);
}

export function startRunner(setup: Setup, progress: (text: string) => void, threads = threadsFor(setup)): Runner {
  const runner = threads > 1 ? inThreads(setup, threads) : inTurn(setup);
  let [asked, done] = [0, 0];
  progress("Replaying the passes");
  return {
    ...runner,
    async run(trial) {
      asked++;
      const outcome = await runner.run(trial);
      progress(`Replaying the passes: ${++done} of ${asked} settings and TTLs`);
      return outcome;
    },
  };
}
