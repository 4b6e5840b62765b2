// A writer that does not escape quotes may start one cell with a quote ("best seller) and end a later one with another
// (monitor 27"). That is valid CSV for a single cell of many lines, so the rows between the two would vanish.

import { LINE_BREAK } from "./text.ts";

export const STRAY_QUOTE =
  "a quote opens here and closes on a later line, and the lines from here to there look like rows of their own. " +
  'If they are, remove the quote or escape it (the text "a is written """a"), and check that each row has as many ' +
  "cells as the header. If they are one cell, export the table as JSON Lines or Parquet";

export interface Layout {
  separator: string;
  /** The number of cells in a row, without padding. */
  width: number;
  /** The indexes of the columns that every row must have, such as its id and its time. */
  required: number[];
}

/** A number, or a time in digits. */
const FIGURE = /^\W*\d[\d\WTZ]*$/;

/** The rows that there would be if the quotes around the cell at `index` were only text. */
function rowsWithoutQuotes(cells: string[], index: number, separator: string): string[][] {
  const lines = (cells[index] ?? "").split(LINE_BREAK).map((line) => line.split(separator));
  lines[0]?.unshift(...cells.slice(0, index));
  lines.at(-1)?.push(...cells.slice(index + 1));
  return lines.filter((line) => line.some((cell) => cell.trim()));
}

/**
 * Whether a cell of several lines is more likely several rows. A line of SQL or of an address may have the right number
 * of commas by chance. So most of the lines must, and they must have a figure where this row has its id or its time.
 */
export function swallowsRows(cells: string[], { separator, width, required }: Layout): boolean {
  const figures = required.filter((index) => FIGURE.test(cells[index] ?? ""));

  function looksLikeRow(line: string[]): boolean {
    const fits = line.length >= width && line.slice(width).every((cell) => !cell.trim());
    return fits && (!figures.length || figures.some((index) => FIGURE.test(line[index] ?? "")));
  }

  return cells.some((cell, index) => {
    if (!LINE_BREAK.test(cell) || !cell.includes(separator)) return false;
    const lines = rowsWithoutQuotes(cells, index, separator);
    return lines.length > 1 && lines.filter(looksLikeRow).length > lines.length / 2;
  });
}
