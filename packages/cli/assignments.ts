import { InputError } from "../runtime/errors.ts";
import { jsonOrUndefined } from "../runtime/text.ts";

/** KEY=VALUE arguments as settings. A value is JSON; a list of ids may also be written `7,12,acme`. */
export function parseAssignments(assignments: string[] = []): Record<string, unknown> {
  return Object.fromEntries(
    assignments.map((assignment) => {
      const [, key = "", text = ""] = /^([^=]+)=(.*)$/s.exec(assignment) ?? [];
      if (!key) throw new InputError(`"${assignment}" is not KEY=VALUE.`);
      const isList = key.endsWith("list") && !/^\s*[[{"]/.test(text);
      return [key, isList ? text.split(",").flatMap((id) => id.trim() || []) : (jsonOrUndefined(text) ?? text)];
    }),
  );
}

/** For an option that may be given several times. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}
