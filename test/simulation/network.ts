// The simulation's network and its SQS, whose delivery order, repeats and delays follow the seed.
import { hash, randomUUID } from "node:crypto";
import { SECOND } from "../../packages/runtime/time.ts";
import { MAX_RECEIVES, QUEUES, type QueueName, visibilitySeconds } from "../../packages/runtime/topology.ts";
import type { Random } from "../support/random.ts";
import { type Call, outage, type World } from "../support/world.ts";

interface Message {
  id: string;
  queue: QueueName;
  body: string;
  receives: number;
  visibleAt: number;
}

interface Invocation {
  crashed: boolean;
  /** The time limits that it has set for its calls, latest last. */
  limits: { ms: number; reached: AbortController }[];
  /** Lets go of the calls that got no answer. */
  ended: PromiseWithResolvers<void>;
}

const STORES = ["postgres", "redis", "clickhouse"];
/** In real time. An invocation whose time limits have all been reached ends long before this. */
const STUCK_AFTER = 20 * SECOND;

/** What a service says when it answers, but wrongly. */
const WRONG: Partial<Record<Call["service"], string[]>> = {
  clickhouse: [
    "",
    '{"events":0,"active_days":0}\nCode: 241. DB::Exception: late. (MEMORY_LIMIT_EXCEEDED)\n',
    "<html>\n",
  ],
  redis: ['{"result":"[]"}', '{"result":null}', "<html>"],
  postgres: ["<html>"],
  eventbridge: ['{"FailedEntryCount":1,"Entries":[{"ErrorCode":"InternalFailure"}]}'],
};

export function createNetwork(world: World, random: Random, poison: string, otherWork: () => Promise<void>) {
  let messages: Message[] = [];
  const deadLetters: Message[] = [];
  /** The invocations under way, innermost last. */
  const running: Invocation[] = [];
  let weather = { faultRate: 0, down: "", isSilent: false };
  let postgresBackAt = 0;
  const note = (text: string) =>
    network.trace.push(`${world.time.toISOString()} ${"  ".repeat(running.length)}${text}`);

  function acceptMessages({ body }: Call, partly: boolean) {
    const { QueueUrl, Entries } = JSON.parse(body);
    const taken = Entries.filter(() => !partly || random.chance(0.5));
    const queue = QueueUrl.split("/").at(-1);
    for (const { MessageBody, DelaySeconds } of taken)
      messages.push({
        id: randomUUID(),
        queue,
        body: MessageBody,
        receives: 0,
        visibleAt: DelaySeconds && world.ago(-DelaySeconds * SECOND),
      });
    const md5 = (text: string) => hash("md5", text);
    return Response.json({
      Successful: taken.map(({ Id, MessageBody }) => ({ Id, MessageId: Id, MD5OfMessageBody: md5(MessageBody) })),
    });
  }

  const stuck = Promise.withResolvers<never>();
  const realTimeout = AbortSignal.timeout;

  /** The clients' time limits run on the real clock, so this notes each, and lets the simulation reach it early. */
  function notedTimeout(ms: number) {
    const reached = new AbortController();
    running.at(-1)?.limits.push({ ms, reached });
    return AbortSignal.any([realTimeout(ms), reached.signal]);
  }

  /** The store never answers, and the caller waits for as long as its own limit says. With none, the seed fails. */
  async function keepSilent(caller: Invocation, service: string) {
    const limits = caller.limits.splice(0);
    world.advance(limits.at(-1)?.ms ?? 0);
    for (const { reached } of limits) reached.abort(new DOMException("", "TimeoutError"));
    const watch = setTimeout(() => stuck.reject(new Error(`a call to a silent ${service} never ended`)), STUCK_AFTER);
    await caller.ended.promise;
    clearTimeout(watch);
    return outage();
  }

  world.fault = async (call) => {
    const { service } = call;
    const perform = async (partly = false) => (service === "sqs" ? acceptMessages(call, partly) : call.pass());
    const caller = running.at(-1);
    if (service === "api") return undefined;
    if (caller?.crashed || (service === "clickhouse" && call.url.search.includes(poison))) return outage();
    if (!caller || !network.faulty) return perform();
    const isStore = STORES.includes(service);
    if (service === weather.down && weather.isSilent && isStore) return keepSilent(caller, service);
    if (service === weather.down || (service === "postgres" && Number(world.time) < postgresBackAt)) return outage();

    await network.maybeOverlap();
    if (!random.chance(weather.faultRate)) return perform();
    const fault = random.pick([
      "refused",
      "answer lost",
      "crash after",
      "wrong",
      "slow",
      ...(isStore ? ["silent", "silent after"] : []),
    ]);
    note(`${service}: ${fault}`);
    if (fault === "refused") return outage();
    if (fault === "silent") return keepSilent(caller, service);
    if (fault === "wrong") return service === "sqs" ? perform(true) : new Response(random.pick(WRONG[service] ?? []));
    const answer = await perform();
    if (fault === "silent after") return keepSilent(caller, service);
    if (fault === "slow") {
      world.advance(random.int(20 * SECOND));
      await network.maybeOverlap(1);
      return answer;
    }
    caller.crashed = fault === "crash after";
    return outage();
  };

  const network = {
    faulty: true,
    /** A second selection inside the first would wait on its lease in real time. */
    selecting: false,
    trace: [] as string[],
    changeWeather() {
      const down = random.chance(0.25)
        ? random.pick(["clickhouse", "clickhouse", "postgres", "redis", "sqs", "eventbridge"])
        : "";
      weather = { faultRate: random.pick([0, 0.05, 0.15]), down, isSilent: down !== "" && random.chance(0.4) };
      note(`weather ${JSON.stringify(weather)}`);
    },
    stopPostgres(ms: number) {
      note(`Postgres is away for ${ms / SECOND} s`);
      postgresBackAt = Number(world.time) + ms;
    },
    async maybeOverlap(chance = 0.08) {
      if (network.faulty && running.length && running.length < 3 && random.chance(chance)) await otherWork();
    },
    /** Gives undefined if it failed or crashed. */
    async invocation<Result>(name: string, work: () => Promise<Result>) {
      note(name);
      const self: Invocation = { crashed: false, limits: [], ended: Promise.withResolvers() };
      running.push(self);
      AbortSignal.timeout = notedTimeout;
      try {
        const result = await Promise.race([work().catch(() => undefined), stuck.promise]);
        return self.crashed ? undefined : result;
      } finally {
        running.pop();
        self.ended.resolve();
        if (!running.length) AbortSignal.timeout = realTimeout;
      }
    },
    /** For the operator's and the observer's own calls. */
    async undisturbed(work: () => Promise<unknown>) {
      const paused = running.splice(0);
      await work().finally(() => running.push(...paused));
    },
    /** Delivers any visible message, and now and then one that is in flight as well. */
    async deliver() {
      const message = random.pick(
        messages.filter(({ visibleAt }) => visibleAt <= Number(world.time) || (network.faulty && random.chance(0.15))),
      );
      if (!message) return false;
      const remove = () => {
        messages = messages.filter((other) => other !== message);
      };
      if (++message.receives > MAX_RECEIVES) {
        remove();
        deadLetters.push(message);
        return true;
      }
      message.visibleAt = Number(world.time) + visibilitySeconds(message.queue) * SECOND;
      const Records = [
        {
          messageId: message.id,
          body: message.body,
          attributes: { ApproximateReceiveCount: String(message.receives) },
        },
      ];
      const answer = await network.invocation(`${message.queue} #${message.receives}`, () =>
        world.invoke(QUEUES[message.queue].consumer, { Records }),
      );
      if (answer?.batchItemFailures.length === 0 && !(network.faulty && random.chance(0.1))) remove();
      return true;
    },
    async drain() {
      while (messages.length) {
        if (!(await network.deliver())) world.time = new Date(Math.min(...messages.map(({ visibleAt }) => visibleAt)));
      }
    },
    lose() {
      note("a message is lost");
      messages.splice(random.int(messages.length), 1);
    },
    repeat() {
      note("a message is repeated");
      if (messages.length) messages.push({ ...random.pick(messages), id: randomUUID() });
    },
    redrive() {
      note("redrive");
      messages.push(
        ...deadLetters.splice(0).map((message) => ({ ...message, id: randomUUID(), receives: 0, visibleAt: 0 })),
      );
    },
  };
  return network;
}

export function seedFailure(seed: number, flag: string, error: Error, trace: string[], world: World) {
  const repeat = ["npm run simulate --", flag, `--from ${seed} --seeds 1`].filter(Boolean).join(" ");
  return new Error(
    `Seed ${seed} failed: ${error.message}\nLast steps:\n${trace.slice(-25).join("\n")}\nLast log line: ${world.logs.at(-1)}\nRepeat it with: ${repeat}`,
    { cause: error },
  );
}
