// Time limits for clients that take no signal, or that heed it only until the answer starts.

import type { Readable } from "node:stream";

/** It has the same name as the error of `AbortSignal.timeout`, so that `networkProblem` recognises it. */
function timeoutError(): Error {
  return new DOMException("timeout", "TimeoutError");
}

export function isTimeout(error: unknown): boolean {
  return error instanceof DOMException && error.name === "TimeoutError";
}

/** Stops waiting for `work`, but cannot stop it: the caller must discard what it runs on. */
export function inTime<Result>(work: Promise<Result>, limitMs: number): Promise<Result> {
  const late = Promise.withResolvers<never>();
  // Unlike that of `AbortSignal.timeout`, this timer keeps the process alive, which an idle socket does not.
  const timer = setTimeout(() => late.reject(timeoutError()), limitMs);
  return Promise.race([work, late.promise]).finally(() => clearTimeout(timer));
}

/** Gives the chunks of an answer. If one does not come in time, it throws and closes the connection. */
export async function* chunksInTime<Chunk>(answer: Readable, limitMs: number): AsyncGenerator<Chunk> {
  const chunks = answer[Symbol.asyncIterator]();
  try {
    while (true) {
      const { done, value } = await inTime(chunks.next(), limitMs);
      if (done) return;
      yield value;
    }
  } finally {
    answer.destroy();
  }
}
