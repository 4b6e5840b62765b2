import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { requestListener } from "./request-listener.ts";

async function socketTo(answer: Parameters<typeof requestListener>[0]) {
  const server = createServer(requestListener(answer));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return connect(server.address().port, "127.0.0.1");
}

test("a request over HTTP/1.0 with no Host is answered", async () => {
  const socket = await socketTo(({ url }) => new Response(new URL(url).pathname));
  socket.write("GET /health HTTP/1.0\r\n\r\n");
  expect(await text(socket)).toMatch(/^HTTP\/1\.1 200 .*\/health$/s);
});
