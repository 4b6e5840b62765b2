// The socket between Neon's driver and the embedded Postgres costs more than most statements do. So in `npm test` the
// driver's requests go straight to the engine's front, except while a fault is set.
import { setImmediate as nextTurn } from "node:timers/promises";
import { neonConfig } from "@neondatabase/serverless";
import { type PostgresEngine, postgresFront } from "../../packages/hosts/local/postgres.ts";

/** Gives undefined for a call that must take the socket. */
type Way = (body: string, answer: () => Promise<Response>) => Promise<Response> | undefined;

const shortcuts = new Map<string, (init: RequestInit) => Promise<Response> | undefined>();
neonConfig.fetchFunction = (url: string, init: RequestInit) =>
  shortcuts.get(new URL(url).host)?.(init) ?? fetch(url, init);

export function addShortcut(databaseUrl: string, engine: PostgresEngine, way: Way = (_, answer) => answer()) {
  const { host, password } = new URL(databaseUrl);
  const front = postgresFront(engine, password);
  shortcuts.set(host, ({ headers, body }) =>
    way(body, async () => {
      // As on a socket, other work goes on meanwhile.
      await nextTurn();
      return front({ headers: new Headers(headers), json: async () => JSON.parse(body) });
    }),
  );
}
