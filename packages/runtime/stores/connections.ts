// The sockets that this process holds to an ordinary PostgreSQL or Redis. All its clients of one address share them.

interface Shared {
  opened: Promise<unknown>;
  close(): Promise<unknown>;
}

const shared = new Map<string, Shared>();

/** Opens the connection on first use, and again after it has failed to open or has been closed. */
export function connectionTo<Connection>(
  address: string,
  open: () => Promise<Connection>,
  close: (connection: Connection) => unknown,
): Promise<Connection> {
  const known = shared.get(address);
  if (known) return known.opened as Promise<Connection>;
  const opened = open();
  const entry = { opened, close: () => opened.then(close).catch(() => {}) };
  shared.set(address, entry);
  opened.catch(() => shared.get(address) === entry && shared.delete(address));
  return opened;
}

/** Takes what `connectionTo` gave, so that a caller who fails late does not close the connection that has replaced it. */
export async function closeConnection(address: string, opened: Promise<unknown>): Promise<void> {
  const entry = shared.get(address);
  if (entry?.opened !== opened) return;
  shared.delete(address);
  await entry.close();
}

/**
 * Lambda freezes a process between invocations, and may keep many such. If each kept its sockets, they would use up the
 * server's connections, and be stale when thawed.
 */
export async function closeConnections(): Promise<void> {
  await Promise.all([...shared].map(([address, { opened }]) => closeConnection(address, opened)));
}
