import { eventsFile } from "../../packages/cli/data/events-file.ts";
import { queryLogFile } from "../../packages/cli/data/log-file.ts";
import { type FileKind, openFile } from "../../packages/files/read.ts";
import { postHogProfile } from "../../packages/warming/application/posthog.ts";
import { scratchFile } from "./scratch.ts";

export const postHogLog = queryLogFile(postHogProfile());

export const open = async <Item>(kind: FileKind<Item>, content: string | Uint8Array) =>
  openFile(await scratchFile("data", content), kind);

export const read = async <Item>(kind: FileKind<Item>, content: string | Uint8Array) =>
  (await Array.fromAsync((await open(kind, content)).batches())).flat();

export const readEvents = (content: string | Uint8Array) => read(eventsFile(), content);

export const utf16 = (text: string) => Buffer.from(`\ufeff${text}`, "utf16le");
