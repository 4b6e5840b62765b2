import { describeIncomplete } from "../../assessment/incomplete.ts";
import type { FileGaps } from "../../assessment/subject.ts";
import { describeLeftOut } from "../../presentation/left-out.ts";
import type { Cli } from "../cli.ts";
import type { Block } from "../output.ts";

/**
 * Prints a result that rests on files, with what it does not count. That a file is incomplete comes first, since it puts
 * every figure in doubt.
 */
export function showAnswer(
  cli: Cli,
  { leftOut, incomplete = [] }: FileGaps,
  json: object,
  text: () => Block[],
  leftOutKey = "left_out",
): void {
  cli.show(
    { ...json, ...(leftOut.length && { [leftOutKey]: leftOut }), ...(incomplete.length && { incomplete }) },
    () => [
      incomplete.length > 0 && incomplete.map(describeIncomplete),
      ...text(),
      leftOut.length > 0 && leftOut.map(describeLeftOut),
    ],
  );
}
