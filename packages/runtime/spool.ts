import { randomUUID } from "node:crypto";
import { open, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Texts that are too much for memory, kept on disk to be read back in order, as often as needed. */
export interface Spool extends AsyncDisposable {
  append(text: string): Promise<void>;
  read(): AsyncGenerator<string>;
}

export async function openSpool(): Promise<Spool> {
  const path = join(tmpdir(), `forerunner-${randomUUID()}`);
  const file = await open(path, "ax+", 0o600);
  // A file that is unlinked while open stays usable, and is freed when the process ends, even if it is killed.
  await rm(path);
  const sizes: number[] = [];
  return {
    async append(text) {
      await file.appendFile(text);
      sizes.push(Buffer.byteLength(text));
    },
    async *read() {
      let position = 0;
      for (const size of sizes) {
        yield (await file.read(Buffer.allocUnsafe(size), 0, size, position)).buffer.toString();
        position += size;
      }
    },
    [Symbol.asyncDispose]: () => file.close(),
  };
}
