// Asks the application to compute one query, and waits for its answer.
import * as z from "zod";
import type { Env } from "../../runtime/config.ts";
import { bearerToken, readConfig } from "../../runtime/config.ts";
import { networkProblem } from "../../runtime/errors.ts";
import type { Host } from "../../runtime/host.ts";
import { MINUTE, SECOND } from "../../runtime/time.ts";
import type { Answer, Reply } from "./answer.ts";
import { readReply } from "./answer.ts";
import { configuredProfile } from "./configured.ts";
import { OF_PROJECT } from "./placeholders.ts";
import type { WarmRequest } from "./request.ts";
import { configuredEndpoint, requestFor, Unsendable } from "./request.ts";

/** For a warm, with every repeat of its request. */
export const WARM_TIMEOUT = MINUTE;
/** Between an answer that says "ask again" and the next request. */
const ASK_AGAIN_AFTER = SECOND;

/** `mayRepeat` is asked before each HTTP request but the first, so that the caller can count and limit them. */
export type Application = (request: WarmRequest, mayRepeat: () => boolean) => Promise<Answer>;

/** Whether the request tells the application which project it is for. */
export function namesProject(env: Env): boolean {
  const templates = `${env.WARM_URL} ${JSON.stringify(configuredProfile(env).warm)}`;
  return OF_PROJECT.some((placeholder) => templates.includes(placeholder));
}

export function connectApplication(host: Host): Application {
  const endpoint = configuredEndpoint(host.env);
  const needsToken = Object.values(endpoint.warm.headers).some((value) => value.includes("{token}"));
  const { WARM_TOKEN } = readConfig(host.env, { WARM_TOKEN: needsToken ? bearerToken : z.string().default("") });

  async function ask(request: WarmRequest, mayRepeat: () => boolean, signal: AbortSignal): Promise<Answer> {
    async function send(one: WarmRequest): Promise<Reply> {
      const [url, init] = await requestFor(endpoint, WARM_TOKEN, one);
      const call = async (): Promise<Reply> =>
        readReply(endpoint.warm, await fetch(url, { ...init, redirect: "manual", signal }), host);
      // A pooled socket that the other side has closed fails once, so a lost connection gets a second try.
      return call().catch((error) => (!signal.aborted && mayRepeat() ? call() : Promise.reject(error)));
    }

    let reply = await send(request);
    const wasPending = reply.kind === "pending";
    while (reply.kind === "pending") {
      await host.sleep(ASK_AGAIN_AFTER, signal);
      if (signal.aborted || !mayRepeat())
        return { kind: signal.aborted ? "timed_out" : "failed", problem: "the result was still pending" };
      // In most applications, force would start the work again.
      reply = await send(endpoint.warm.force_repeats ? request : { ...request, force: false });
    }
    // The last answer may come from the cache, but it was our first request that put it there.
    return wasPending && reply.kind === "already_fresh" ? { ...reply, kind: "warmed" } : reply;
  }

  return async (request, mayRepeat) => {
    const deadline = new AbortController();
    void host.sleep(WARM_TIMEOUT, deadline.signal).then(() => deadline.abort());
    try {
      return await ask(request, mayRepeat, deadline.signal);
    } catch (error) {
      if (error instanceof Unsendable) return { kind: "unsendable", problem: error.message };
      if (deadline.signal.aborted) return { kind: "timed_out", problem: "no answer in time" };
      return { kind: "failed", problem: networkProblem(error) };
    } finally {
      deadline.abort();
    }
  };
}
