import { connect } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { createApi } from "../../api/app.ts";
import { listenOn } from "./listen.ts";

test.each([
  ["of a stated length", "content-length: 100\r\n\r\n[{"],
  ["in chunks", "transfer-encoding: chunked\r\n\r\n2\r\n[{\r\n"],
])("an upload %s that its client aborts is no failure of the API's", async (_, rest) => {
  const counted: string[] = [];
  // No route gets as far as a store.
  const env = { FORERUNNER_TOKEN: "token", DATABASE_URL: "postgres://nobody@127.0.0.1/none" };
  const api = createApi({ env, transport: { sendTo() {} }, log() {}, count: (metric) => counted.push(metric) });
  const answered = Promise.withResolvers<Response>();
  const server = await listenOn({ host: "127.0.0.1", port: 0 }, (request) => {
    answered.resolve(api.fetch(request));
    socket.destroy();
    return answered.promise;
  });
  onTestFinished(() => void server.close());
  const socket = connect(server.address().port, "127.0.0.1");
  socket.write(
    `PUT /projects HTTP/1.1\r\nhost: here\r\nauthorization: Bearer token\r\ncontent-type: application/json\r\n${rest}`,
  );
  expect((await answered.promise).status).toBe(400);
  expect(counted).toEqual([]);
});
