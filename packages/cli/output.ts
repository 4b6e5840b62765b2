// Results go to standard output; progress and notes go to standard error.
import Table from "cli-table3";
import ora from "ora";

/** Users' text must not steer the terminal, so control and direction characters show as escapes. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu,
    (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

const spinner = ora({ discardStdin: false });
let lastProgress = { at: 0, step: "" };

/** A spinner on a terminal. Elsewhere, a line for each step (the text before a colon) and then one every 2 s. */
export function progress(text: string): void {
  if (process.stderr.isTTY) {
    spinner.start(printable(text)).render();
    return;
  }
  const [step = ""] = text.split(":");
  if (step === lastProgress.step && performance.now() - lastProgress.at < 2000) return;
  lastProgress = { at: performance.now(), step };
  note(text);
}

export function note(text: string): void {
  spinner.stop();
  console.error(printable(text));
}

/** A paragraph, or the lines of a table. */
export type Block = string | string[] | false | undefined;

export function print(blocks: Block[]): void {
  spinner.stop();
  const paragraphs = blocks.filter((block): block is string | string[] => Boolean(block));
  console.log(paragraphs.map((block) => [block].flat().map(printable).join("\n")).join("\n\n"));
}

export function printJson(value: unknown): void {
  spinner.stop();
  console.log(printable(JSON.stringify(value)));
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
