import { statSync } from "node:fs";
import { InputError } from "../../runtime/errors.ts";

/** Two names may lead to one file, through a link or in another letter case. Undefined if there is no such file. */
function identityOf(path: string): string | undefined {
  const found = statSync(path, { throwIfNoEntry: false, bigint: true });
  return found?.isFile() ? `${found.dev} ${found.ino}` : undefined;
}

/** Refuses to write to one of the files that the command reads. */
export function checkOutputPath(option: string, path: string, inputs: (string | undefined)[]): void {
  const identity = identityOf(path);
  if (identity && inputs.some((input) => input && identityOf(input) === identity))
    throw new InputError(`${option} names one of the files to read, and would overwrite it. Give another path.`);
}
