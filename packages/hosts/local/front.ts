import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { requestListener } from "../../runtime/request-listener.ts";

/** An HTTP handler in front of an embedded engine. It speaks the vendor's protocol, so the real SDK can call it. */
export type Front = (request: Request) => Response | Promise<Response>;

interface Listening {
  url: string;
  close(): Promise<void>;
}

/** Serves on 127.0.0.1, by default on a free port. With `unref`, the server does not keep the process alive. */
export async function listen(front: Front, { unref = false, port = 0 } = {}): Promise<Listening> {
  // Idle sockets are the clients' to close: a busy embedded engine would make the server's timer race their reuse.
  const server = createServer({ maxHeaderSize: 1024 * 1024, keepAliveTimeout: 0 }, requestListener(front));
  await once(server.listen(port, "127.0.0.1"), "listening");
  if (unref) server.unref();
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    async close() {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}
