// Numbers and times as people read them.

/** "1 event", "1,204 events". */
export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

export function percent(share: number): string {
  return `${(share * 100).toFixed(1)}%`;
}

/** To the minute, in UTC. */
export function when(time: Date | string): string {
  return `${new Date(time).toISOString().slice(0, 16).replace("T", " ")} UTC`;
}

/** To the nearest percent. */
export function wholePercent(share: number): string {
  return `${Math.round(share * 100)}%`;
}
