// Results go to standard output; progress and notes go to standard error.
import { Console } from "node:console";
import Table from "cli-table3";
import ora from "ora";
import type { Shell } from "./shell.ts";

/** Users' text must not steer the terminal, so control and direction characters show as escapes. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu,
    (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** A paragraph, or the lines of a table. */
export type Block = string | string[] | false | undefined;

export interface Output {
  /** A spinner on a terminal. Elsewhere, a line for each step (the text before a colon) and then one every 2 s. */
  progress(text: string): void;
  note(text: string): void;
  print(blocks: Block[]): void;
  printJson(value: unknown): void;
}

export function createOutput({ stdout, stderr }: Pick<Shell, "stdout" | "stderr">): Output {
  const terminal = new Console(stdout, stderr);
  const spinner = ora({ stream: stderr, discardStdin: false });
  let lastProgress = { at: 0, step: "" };

  function note(text: string): void {
    spinner.stop();
    terminal.error(printable(text));
  }

  return {
    note,
    progress(text) {
      if (stderr.isTTY) {
        spinner.start(printable(text)).render();
        return;
      }
      const [step = ""] = text.split(":");
      if (step === lastProgress.step && performance.now() - lastProgress.at < 2000) return;
      lastProgress = { at: performance.now(), step };
      note(text);
    },
    print(blocks) {
      spinner.stop();
      const paragraphs = blocks.filter((block): block is string | string[] => Boolean(block));
      terminal.log(paragraphs.map((block) => [block].flat().map(printable).join("\n")).join("\n\n"));
    },
    printJson(value) {
      spinner.stop();
      terminal.log(printable(JSON.stringify(value)));
    },
  };
}

type Cell = string | number | null | undefined;
const BORDERS = [
  "top",
  "top-mid",
  "top-left",
  "top-right",
  "bottom",
  "bottom-mid",
  "bottom-left",
  "bottom-right",
  "left",
  "left-mid",
  "mid",
  "mid-mid",
  "right",
  "right-mid",
];

/** Columns of numbers are aligned right. With no `head`, a list of labels and values. */
export function table(head: string[], rows: Cell[][]): string[] {
  const text = rows.map((row) =>
    row.map((cell) => (typeof cell === "number" ? cell.toLocaleString("en-US") : printable(cell ?? "-"))),
  );
  const drawn = new Table({
    head,
    colAligns: head.map((_, column) =>
      column && text.every((row) => /^(≥ )?[\d,.%-]+$/.test(row[column] ?? "")) ? "right" : "left",
    ),
    chars: { ...Object.fromEntries(BORDERS.map((border) => [border, ""])), middle: "  " },
    style: { head: [], border: [], "padding-left": 0, "padding-right": 0 },
  });
  drawn.push(...text);
  return drawn
    .toString()
    .split("\n")
    .map((line) => line.trimEnd());
}
