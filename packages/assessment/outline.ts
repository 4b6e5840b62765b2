// What `savings`, `status` and the report say, apart from how it is printed or drawn.

import type { Changes } from "../presentation/advice.ts";
import type { Table } from "./tables.ts";

/** In the order in which they are shown. */
export const SECTIONS = {
  failing: "What is failing",
  measured: "What was measured",
  estimated: "What is estimated",
  changes: "What you could change",
} as const;
export type Section = keyof typeof SECTIONS;

export type ChartName = "passes" | "payoff" | "week" | "policies" | "scans" | "projects" | "rules";

/** One subject within a section: a card in the report, and a few paragraphs in the terminal. */
export interface Topic {
  title: string;
  /** The figure and the finding read as one sentence, which must make sense with nothing else beside it. */
  figure?: string;
  finding: string;
  /** Of a change whose gain is the finding. */
  price?: string;
  /** Only the report draws it. */
  chart?: ChartName;
  table?: Table;
  /** The table's row for the settings that were judged. */
  judgedRow?: number;
  notes?: string[];
  /** The settings that would make this change. */
  set?: Changes;
}

export type Outline = Record<Section, Topic[]>;

/** Drops the items whose conditions did not hold. */
export function those<Item>(...items: (Item | false | null | undefined)[]): Item[] {
  return items.filter((item): item is Item => Boolean(item));
}

export interface Sides {
  gain: string;
  price: string;
}

/** We do not choose for the user, so a change always comes with both of its sides. */
export function option(title: string, { gain, price, set }: Sides & { set?: Changes }): Topic {
  return { title, finding: `Gain: ${gain}.`, price: `Price: ${price}.`, set };
}
