export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** Those above are in milliseconds. Warming counts in seconds, as the query log does. */
export const MINUTE_SECONDS = 60;
export const HOUR_SECONDS = 3600;
export const DAY_SECONDS = 86_400;

export function plus(time: Date, milliseconds: number): Date {
  return new Date(time.getTime() + milliseconds);
}

export function floorTo(time: Date, interval: number): Date {
  return new Date(Math.floor(time.getTime() / interval) * interval);
}

export function epochSeconds(time: Date): number {
  return Math.floor(time.getTime() / SECOND);
}
