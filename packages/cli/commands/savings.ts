import { appendFileSync, closeSync, openSync } from "node:fs";
import { Option } from "@commander-js/extra-typings";
import * as z from "zod";
import { assess } from "../../assessment/assess.ts";
import type { WarmingQuestion } from "../../assessment/warming/findings.ts";
import { InputError, messageOf } from "../../runtime/errors.ts";
import { parseExactly } from "../../runtime/json.ts";
import { DEFAULT_SAVINGS_DAYS, MAX_SAVINGS_DAYS } from "../../warming/replay/savings.ts";
import type { Cli } from "../cli.ts";
import { nextStep } from "../command-line.ts";
import { showAnswer } from "../data/answer.ts";
import { fileOption } from "../data/file-option.ts";
import { dataCommand, inputsOf, UNTAGGED } from "../data/options.ts";
import { checkOutputPath } from "../data/output-path.ts";
import { dataOrStage } from "../data/subject.ts";
import { parseNumber, parseScanCost, SCAN_COST } from "../numbers.ts";
import { outlineBlocks } from "../outline.ts";
import { savingsJson } from "../savings.ts";

/** Opened at once, so that a bad path is refused before the work. */
function openWarmsFile(path: string): Disposable & Required<Pick<WarmingQuestion, "onWarm">> {
  try {
    const file = openSync(path, "w", 0o600);
    return {
      onWarm: ({ query, ...warm }) =>
        appendFileSync(file, `${JSON.stringify({ ...warm, query: parseExactly(query) })}\n`),
      [Symbol.dispose]: () => closeSync(file),
    };
  } catch (error) {
    throw new InputError(`--warms: ${messageOf(error)}`);
  }
}

export function addSavings(cli: Cli): void {
  dataCommand(cli, "savings", "estimate what warming and skipping scans would save and cost; changes nothing")
    .option(...SCAN_COST)
    .option(...UNTAGGED)
    .option(
      "--days <N>",
      `how many days of the log to replay, at most ${MAX_SAVINGS_DAYS}`,
      String(DEFAULT_SAVINGS_DAYS),
    )
    .addOption(
      new Option("--hits <seen|unseen>", "whether the forecast sees cache hits (default: as in the log)").choices([
        "seen",
        "unseen",
      ] as const),
    )
    .option(...fileOption("--warms", "write each warm that the settings would have made, as JSON Lines"))
    .action(async (options) => {
      const days = parseNumber(
        "--days",
        options.days,
        z.int().min(1).max(MAX_SAVINGS_DAYS),
        `a whole number from 1 to ${MAX_SAVINGS_DAYS}`,
      );
      const costUsd = parseScanCost(options.scanCost);
      if (options.warms) checkOutputPath("--warms", options.warms, inputsOf(options));
      if (options.warms && options.untagged)
        throw new InputError("--warms cannot go with --untagged, which never shows a query.");
      using file = options.warms ? openWarmsFile(options.warms) : undefined;
      const subject = await dataOrStage(cli, options);
      const assessment = await assess(subject, {
        days,
        costUsd,
        hits: options.hits,
        onWarm: file?.onWarm,
        progress: cli.progress,
      });
      if (assessment.hasFailed) cli.hasFailed = true;
      showAnswer(cli, subject, savingsJson(assessment), () =>
        outlineBlocks(assessment.outline, (changes) => nextStep(cli, changes, subject)),
      );
    });
}
