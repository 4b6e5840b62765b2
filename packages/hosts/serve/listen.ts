import { once } from "node:events";
import { createServer, type Server } from "node:http";
import { ConfigError } from "../../runtime/errors.ts";
import { requestListener } from "../../runtime/request-listener.ts";
import { SECOND } from "../../runtime/time.ts";

export interface Address {
  host: string;
  port: number;
}

/** Longer than a proxy or a load balancer usually keeps an idle connection, so that it is the one to close it. */
const KEEP_ALIVE = 75 * SECOND;

const PROBLEMS: Record<string, string> = {
  EADDRINUSE: "it is in use. Give another with --port",
  EACCES: "this user may not use that port. Give another with --port",
  EADDRNOTAVAIL: "that is not an address of this machine. Give another with --host",
  ENOTFOUND: "no such host is known. Give another with --host",
};

export async function listenOn(
  { host, port }: Address,
  answer: (request: Request) => Promise<Response>,
): Promise<Server> {
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE }, requestListener(answer));
  await once(server.listen(port, host), "listening").catch(({ code }) => {
    throw new ConfigError(`Cannot listen on port ${port} of ${host}: ${PROBLEMS[code] ?? code}.`);
  });
  return server;
}
