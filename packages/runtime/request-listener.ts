import type { RequestListener } from "node:http";
import { getRequestListener } from "@hono/node-server";

/** The server's own request objects cannot be copied, which the API's body limit does to one of unknown length. */
function standard({ url, method, headers, body }: Request): Request {
  return new Request(url, { method, headers, body, duplex: "half" } as RequestInit);
}

export function requestListener(answer: (request: Request) => Response | Promise<Response>): RequestListener {
  return getRequestListener((request) => answer(standard(request)), { overrideGlobalObjects: false });
}
