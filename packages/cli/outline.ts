// An outline as the terminal shows it.

import type { Outline, Section, Topic } from "../assessment/outline.ts";
import { SECTIONS, those } from "../assessment/outline.ts";
import type { Changes } from "../presentation/advice.ts";
import type { NextStep } from "./command-line.ts";
import type { Block } from "./output.ts";
import { table } from "./output.ts";

export function headline({ title, figure, finding }: Topic): string {
  return `${title}: ${those(figure, finding).join(" ")}`;
}

function indented(lines: string[]): string[] {
  return lines.map((line) => `  ${line}`);
}

export function topicBlocks(topic: Topic, nextStep: (changes: Changes) => NextStep): Block[] {
  const { title, finding, price, notes = [], set } = topic;
  const step = set && nextStep(set);
  const details = those(...notes, step && `${step.purpose}: ${step.command}`);
  if (price) return [[`${title}:`, ...indented([finding, price, ...details])]];
  if (!topic.table) return [[headline(topic), ...indented(details)]];
  return [headline(topic), table(...topic.table), details.length > 0 && indented(details)];
}

/** A section with nothing in it is left out. */
export function sectionBlocks(section: Section, blocks: Block[]): Block[] {
  const title = SECTIONS[section];
  return blocks.some(Boolean) ? [[title, "-".repeat(title.length)], ...blocks] : [];
}

export function outlineBlocks(outline: Outline, nextStep: (changes: Changes) => NextStep): Block[] {
  return (Object.keys(SECTIONS) as Section[]).flatMap((section) => {
    // A topic that only describes its chart is for the report alone.
    const topics = outline[section].filter(({ chart, figure, table }) => !chart || figure || table);
    return sectionBlocks(
      section,
      topics.flatMap((topic) => topicBlocks(topic, nextStep)),
    );
  });
}

/** As `--json` gives what is failing. */
export function failingJson(topics: Topic[]): object[] {
  return topics.map(({ finding, notes = [] }) => ({ problem: finding, fix: notes.join(" ") || null }));
}
