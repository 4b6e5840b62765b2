// Numbers and times as people read them.
import { DAY, HOUR, MINUTE, SECOND } from "../runtime/time.ts";

/** "1 event", "1,204 events". */
export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

export function percent(share: number): string {
  return `${(share * 100).toFixed(1)}%`;
}

/** To the cent, or to two figures below a cent. */
export function dollars(amount: number): string {
  const digits = amount && amount < 0.01 ? { maximumSignificantDigits: 2 } : {};
  return amount.toLocaleString("en-US", { style: "currency", currency: "USD", ...digits });
}

/** To the minute, in UTC. */
export function when(time: Date | string): string {
  return `${new Date(time).toISOString().slice(0, 16).replace("T", " ")} UTC`;
}

/** To the nearest percent. */
export function wholePercent(share: number): string {
  return `${Math.round(share * 100)}%`;
}

const UNITS = [
  ["day", DAY, 2],
  ["hour", HOUR, 1.5],
  ["minute", MINUTE, 1.5],
] as const;

/** In the largest unit that reads well: "20 ms", "4.2 s", "12 minutes", "3.5 hours", "14 days". */
export function duration(ms: number): string {
  const rounded = (value: number): number => Number(value.toFixed(Math.abs(value) < 10 ? 1 : 0));
  const [unit, size] = UNITS.find(([, length, least]) => Math.abs(ms) >= least * length) ?? [];
  if (unit && size) return counted(rounded(ms / size), unit);
  return ms && Math.abs(ms) < SECOND ? `${Math.round(ms)} ms` : `${rounded(ms / SECOND)} s`;
}

export function capitalized(name: string): string {
  return name.charAt(0).toUpperCase() + name.slice(1);
}
