// Where the emulator and SQS differ. It takes any delay, and refuses characters past U+FFFF, which SQS takes.

import { hash } from "node:crypto";
import { MAX_DELAY_SECONDS, MAX_MESSAGE_BYTES } from "../../runtime/topology.ts";

export interface Sent {
  Id?: string;
  MessageBody: string;
  DelaySeconds?: number;
}

export function refusalOf({ MessageBody, DelaySeconds = 0 }: Sent): string | undefined {
  if (!(DelaySeconds >= 0 && DelaySeconds <= MAX_DELAY_SECONDS))
    return `DelaySeconds must be from 0 to ${MAX_DELAY_SECONDS}`;
  if (Buffer.byteLength(MessageBody) > MAX_MESSAGE_BYTES) return `A message must be at most ${MAX_MESSAGE_BYTES} bytes`;
}

/** Such a character is carried as this mark and its code, and so is the mark itself. */
const MARK = "\ue000";

export function asCarried(body: string): string {
  return body.replace(/[\u{10000}-\u{10ffff}\ue000]/gu, (found) => `${MARK}${found.codePointAt(0)?.toString(36)};`);
}

export function asWritten(body: string): string {
  return body.replace(/\ue000(\w+);/g, (_, code) => String.fromCodePoint(Number.parseInt(code, 36)));
}

interface Answer {
  MD5OfMessageBody?: string;
  Successful?: { Id: string }[];
  Failed?: object[];
  Messages?: { Body: string }[];
}

/** The emulator's answer, with the bodies and checksums of what was sent, and the entries that it never saw. */
export function asSent(answer: Answer, taken: Sent[], refused: Sent[]): Answer {
  const checksum = (id?: string): string => hash("md5", taken.find(({ Id }) => Id === id)?.MessageBody ?? "");
  const failures = refused.map((entry) => ({
    Id: entry.Id,
    SenderFault: true,
    Code: "InvalidParameterValue",
    Message: refusalOf(entry),
  }));
  return {
    ...answer,
    MD5OfMessageBody: answer.MD5OfMessageBody && checksum(),
    Successful: answer.Successful?.map((entry) =>
      taken.length ? { ...entry, MD5OfMessageBody: checksum(entry.Id) } : entry,
    ),
    Failed: answer.Successful && [...(answer.Failed ?? []), ...failures],
    Messages: answer.Messages?.map((message) => ({
      ...message,
      Body: asWritten(message.Body),
      MD5OfBody: hash("md5", asWritten(message.Body)),
    })),
  };
}
