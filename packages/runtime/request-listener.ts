import type { RequestListener } from "node:http";
import { ReadableStream } from "node:stream/web";
import { getRequestListener } from "@hono/node-server";
import { InputError } from "./errors.ts";

/** Reading a body fails only if its client has gone or has broken the protocol, which is no failure of ours. */
async function* chunksOf(body: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  try {
    yield* body;
  } catch {
    throw new InputError("body: it was cut short");
  }
}

/** The server's own request objects cannot be copied, which the API's body limit does to one of unknown length. */
function standard({ url, method, headers, body }: Request): Request {
  return new Request(url, {
    method,
    headers,
    body: body && ReadableStream.from(chunksOf(body)),
    duplex: "half",
  } as RequestInit);
}

export function requestListener(answer: (request: Request) => Response | Promise<Response>): RequestListener {
  // `hostname` stands in for the header `Host`, which HTTP/1.0 need not send. HAProxy's health check does not.
  return getRequestListener((request) => answer(standard(request)), {
    overrideGlobalObjects: false,
    hostname: "localhost",
  });
}
