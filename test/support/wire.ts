// A TCP proxy in front of a store, for faults that a test cannot ask of the store itself.
import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

/** In Postgres's protocol a statement starts with Q or P, and nothing in a login does. */
export const isStatement = (sent: Buffer) => /[QP]/.test(sent.toString("latin1", 0, 1));

/** Passes TCP on to the server at `address`. */
export async function startWire(address: string) {
  const sockets = new Set<Socket>();
  let isCut = false;
  const server = createServer({ noDelay: true }, (near) => {
    if (isCut) return near.destroy();
    const { port, hostname } = new URL(wire.leadsTo);
    const far = connect({ port: Number(port), host: hostname, noDelay: true });
    for (const [socket, other] of [
      [near, far],
      [far, near],
    ])
      sockets.add(socket.on("error", () => {}).on("close", () => sockets.delete(socket) && other.destroy()));
    let isSilent = false;
    near.on("data", (sent) => {
      isSilent ||= wire.goesSilentAt(sent);
      if (!isSilent) far.write(sent);
    });
    far.pipe(near);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const wire = {
    url: Object.assign(new URL(address), { port: server.address().port }).href,
    /** Where new connections go. Those that are open stay where they are, as when a host's name is moved. */
    leadsTo: address,
    /** A connection whose client sends such bytes stays open, and never answers again. */
    goesSilentAt: (_sent: Buffer) => false,
    connections: () => sockets.size / 2,
    /** Meanwhile, every connection is dropped. */
    async cutFor(seconds: number) {
      isCut = true;
      for (const socket of sockets) socket.destroy();
      await sleep(seconds * 1000);
      isCut = false;
    },
    [Symbol.dispose]() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
  return wire;
}
