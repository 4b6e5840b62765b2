// Lambda and the warm queue as they are deployed, on the world's clock: the real timeouts, the real visibility, two
// warmers at once. An invocation can be killed, after which nothing that it does or waits for ever happens.
import { AsyncLocalStorage } from "node:async_hooks";
import { hash } from "node:crypto";
import { createWarmPlanner } from "../../../functions/warm-planner.ts";
import { createWarmer } from "../../../functions/warmer.ts";
import { SECOND } from "../../../packages/runtime/time.ts";
import { MAX_RECEIVES, TIMEOUT_SECONDS, visibilitySeconds } from "../../../packages/runtime/topology.ts";
import type { World } from "../../support/world.ts";

const MOST_WARMERS = 2;

export interface Invocation {
  name: "warmer" | "warmPlanner";
  startedAt: number;
  killedAt?: number;
  endedAt?: number;
  kill(): void;
}

/** Stands between an invocation and the network. */
export type Wire = (from: Invocation, url: string, init: RequestInit, send: typeof fetch) => Promise<Response>;

const never = () => new Promise<never>(() => {});

export function startLambda(world: World, wire: Wire, note: (text: string) => void) {
  const now = () => Number(world.time);
  const current = new AsyncLocalStorage<Invocation>();
  const invocations: Invocation[] = [];
  const messages = new Set<{ body: string; visibleAt: number; receives: number }>();
  const sent: string[] = [];
  const errors: unknown[] = [];
  const running = (name: Invocation["name"]) => invocations.filter((one) => one.name === name && !one.endedAt);
  let poller = new AbortController();

  async function whileAlive<Result>(work: () => Promise<Result>) {
    const self = current.getStore();
    if (self?.killedAt) return never();
    const [outcome] = await Promise.allSettled([work()]);
    if (self?.killedAt) return never();
    return outcome.status === "fulfilled" ? outcome.value : Promise.reject(outcome.reason);
  }

  const realFetch = globalThis.fetch;
  globalThis.fetch = (url, init) => {
    const self = current.getStore();
    return self ? whileAlive(() => wire(self, String(url), init, realFetch)) : realFetch(url, init);
  };
  const host = { ...world.host, sleep: (ms, signal) => whileAlive(() => world.host.sleep(ms, signal)) };
  const handlers = { warmer: createWarmer(host), warmPlanner: createWarmPlanner(host) };

  /** Gives undefined if it failed or was killed. */
  async function invoke(name: Invocation["name"], event: object) {
    const [killed, ended] = [Promise.withResolvers<undefined>(), new AbortController()];
    const self: Invocation = {
      name,
      startedAt: now(),
      kill() {
        self.killedAt ??= now();
        killed.resolve(undefined);
      },
    };
    invocations.push(self);
    const timeoutMs = TIMEOUT_SECONDS[name] * SECOND;
    // The planner's own waits are real ones, during which this clock would run on.
    const watch = name === "warmer" ? world.host.sleep(timeoutMs, ended.signal) : never();
    void watch.then(() => ended.signal.aborted || errors.push(new Error("a warmer ran into its timeout")));
    const context = { getRemainingTimeInMillis: () => self.startedAt + timeoutMs - now() };
    const work = current.run(self, () => handlers[name](event, context)).catch((error) => void note(error.message));
    const answer = await Promise.race([work, killed.promise]);
    self.endedAt = now();
    ended.abort();
    poller.abort();
    return answer;
  }

  function enqueue(body: string, delaySeconds = 0) {
    messages.add({ body, visibleAt: now() + delaySeconds * SECOND, receives: 0 });
    poller.abort();
  }

  async function deliver(message: { body: string; visibleAt: number; receives: number }) {
    note(`deliver ${message.body}`);
    message.visibleAt = now() + visibilitySeconds("warm") * SECOND;
    const attributes = { ApproximateReceiveCount: String(++message.receives) };
    const answer = await invoke("warmer", { Records: [{ messageId: "m", body: message.body, attributes }] });
    if (answer?.batchItemFailures.length === 0 || message.receives >= MAX_RECEIVES) messages.delete(message);
  }

  return {
    invocations,
    errors,
    running,
    sent,
    enqueue,
    fireRule: (time: Date) => world.clock.standStill(() => invoke("warmPlanner", { time: time.toISOString() })),
    /** Answers a SendMessageBatch. */
    accept(batch: string) {
      const { Entries } = JSON.parse(batch);
      for (const { MessageBody, DelaySeconds } of Entries) {
        sent.push(MessageBody);
        enqueue(MessageBody, DelaySeconds);
      }
      const receipt = ({ Id, MessageBody }) => ({ Id, MessageId: Id, MD5OfMessageBody: hash("md5", MessageBody) });
      return Response.json({ Successful: Entries.map(receipt) });
    },
    /** Delivers each message when it is visible and a warmer is free. */
    async runUntil(time: number) {
      while (now() < time) {
        poller = new AbortController();
        const [first] = [...messages].sort((a, b) => a.visibleAt - b.visibleAt);
        const nextAt = first && running("warmer").length < MOST_WARMERS ? first.visibleAt : Infinity;
        if (nextAt <= now()) void deliver(first);
        else await world.host.sleep(Math.min(nextAt, time) - now(), poller.signal);
      }
    },
    close() {
      for (const one of invocations) if (!one.endedAt) one.kill();
      globalThis.fetch = realFetch;
    },
  };
}
