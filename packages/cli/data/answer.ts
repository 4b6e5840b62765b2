import { describeIncomplete } from "../../assessment/incomplete.ts";
import type { FileGaps } from "../../assessment/subject.ts";
import type { Block } from "../output.ts";
import { showFromFiles } from "../program.ts";

/** Prints a result that rests on files. That one is incomplete comes first, since it puts every figure in doubt. */
export function showAnswer({ leftOut, incomplete = [] }: FileGaps, json: object, text: () => Block[]): void {
  if (!incomplete.length) showFromFiles(leftOut, json, text);
  else showFromFiles(leftOut, { ...json, incomplete }, () => [incomplete.map(describeIncomplete), ...text()]);
}
