// A clock that stands still while anything is at work, and jumps to the next sleeper's time once all are waiting.
// So many requests can be in flight for simulated minutes, over real sockets, in a moment of real time.
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { setImmediate as nextTurn, setTimeout as realSleep } from "node:timers/promises";

/** Where each test's time starts. It is a Monday. */
export const START = new Date("2026-03-16T12:00:00Z");

/** A call that is not a `fetch` reaches its server on the loopback within this many turns of the event loop. */
const QUIET_TURNS = 12;

export function startClock(state: { time: Date }) {
  let sleepers: { at: number; wake(): void }[] = [];
  const fetches = new Set<unknown>();
  /** Calls that a service is working on, and fetches that an application is keeping waiting. */
  let counts = { working: 0, waiting: 0 };
  let isRunning = false;

  const listeners = Object.entries({
    "undici:request:create": ({ request }) => void fetches.add(request),
    "undici:request:trailers": ({ request }) => void fetches.delete(request),
    "undici:request:error": ({ request }) => void fetches.delete(request),
  });
  for (const [channel, listener] of listeners) subscribe(channel, listener);

  const isBusy = () =>
    counts.working > 0 ||
    fetches.size > counts.waiting ||
    process.getActiveResourcesInfo().some((name) => /^FSReq|^CloseReq|^ConnectWrap/.test(name));

  async function run() {
    isRunning = true;
    for (let [quiet, busy] = [0, 0]; sleepers.length; ) {
      // Long work is on another thread or process, which needs the core more than this loop does.
      await (busy > 50 ? realSleep(1) : nextTurn());
      [quiet, busy] = isBusy() ? [0, busy + 1] : [quiet + 1, 0];
      if (quiet < QUIET_TURNS) continue;
      quiet = 0;
      const [first] = sleepers.sort((a, b) => a.at - b.at);
      if (first && first.at > Number(state.time)) state.time = new Date(first.at);
      first?.wake();
    }
    isRunning = false;
  }

  function sleep(ms: number, signal?: AbortSignal) {
    const { promise, resolve } = Promise.withResolvers<void>();
    const wake = () => {
      sleepers = sleepers.filter((other) => other.wake !== wake);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    sleepers.push({ at: Number(state.time) + ms, wake });
    signal?.addEventListener("abort", wake);
    if (signal?.aborted) wake();
    if (!isRunning) void run();
    return promise;
  }

  async function counting<Result>(count: keyof typeof counts, work: () => Promise<Result>) {
    const own = counts;
    own[count]++;
    try {
      return await work();
    } finally {
      own[count]--;
    }
  }

  return {
    sleep,
    /** No time passes during `work`. */
    standStill: <Result>(work: () => Promise<Result>) => counting("working", work),
    /** For a server that holds a `fetch` open for this long. */
    keepWaiting: (ms: number) => counting("waiting", () => sleep(ms)),
    reset() {
      for (const { wake } of sleepers) wake();
      fetches.clear();
      counts = { working: 0, waiting: 0 };
    },
    close() {
      for (const [channel, listener] of listeners) unsubscribe(channel, listener);
    },
  };
}
