import { InputError } from "../../runtime/errors.ts";

type OptionArguments<Flag extends string> = readonly [
  flags: `${Flag} <FILE>`,
  description: string,
  parse: (path: string, earlier: string | undefined) => string,
];

/**
 * The arguments of `.option()` for an option that names one file. Left to itself, Commander keeps only the last of
 * several, and an empty path, which a shell gives for an unset variable, would pass for no file at all.
 */
export function fileOption<Flag extends string>(flag: Flag, description: string): OptionArguments<Flag> {
  function parse(path: string, earlier: string | undefined): string {
    if (!path) throw new InputError(`${flag} needs the path of a file, and was given an empty one.`);
    if (earlier !== undefined)
      throw new InputError(`${flag} takes one file, and was given both ${earlier} and ${path}. Give it once.`);
    return path;
  }
  return [`${flag} <FILE>`, description, parse];
}
