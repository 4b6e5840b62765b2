import { ReceiveMessageCommand, SendMessageBatchCommand } from "@aws-sdk/client-sqs";
import { expect, test } from "vitest";
import { useWorld } from "../../../test/support/use-world.ts";
import { sqsClient } from "../../runtime/queue.ts";

const world = await useWorld({ readsClickHouse: false });
const send = (MessageBody: string, DelaySeconds = 0) =>
  sqsClient(world.host.env).send(
    new SendMessageBatchCommand({
      QueueUrl: world.host.env.CHECK_QUEUE_URL,
      Entries: [{ Id: "a", MessageBody, DelaySeconds }],
    }),
  );
const isTaken = (...message: Parameters<typeof send>) =>
  send(...message).then(
    ({ Successful }) => Successful.length === 1,
    () => false,
  );

test.each(["😀 and \u{10ffff}", "\ue0001ab; \ue000", "é".repeat(512 * 1024)])(
  "the local queues take what SQS takes, and give it back whole: %#",
  async (body) => {
    expect(await isTaken(body)).toBe(true);
    const { Messages } = await sqsClient(world.host.env).send(
      new ReceiveMessageCommand({ QueueUrl: world.host.env.CHECK_QUEUE_URL }),
    );
    expect([Messages[0].Body === body, (await world.stack.queues.held("check"))[0].body === body]).toEqual([
      true,
      true,
    ]);
  },
);

test.each([
  ["a byte too long", `${"é".repeat(512 * 1024)}x`],
  ["U+FFFF", "\uffff"],
  ["a control character", "\x01"],
])("they refuse a message with %s", async (_, body) => {
  expect([await isTaken(body), await world.held("check")]).toEqual([false, 0]);
});

test("they refuse a delay past 15 minutes, for that entry alone", async () => {
  const Entries = [900, 901].map((DelaySeconds) => ({ Id: `d${DelaySeconds}`, MessageBody: "x", DelaySeconds }));
  expect(await world.stack.queues.call("SendMessageBatch", "check", { Entries })).toMatchObject({
    Successful: [{ Id: "d900" }],
    Failed: [{ Id: "d901" }],
  });
  await expect(world.stack.queues.call("SendMessage", "check", Entries[1])).rejects.toThrow("DelaySeconds");
});
