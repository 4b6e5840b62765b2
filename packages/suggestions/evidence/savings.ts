// What the settings for scans save and cost over the whole fleet, from its events and with no queue.

import { counted } from "../../presentation/words.ts";
import { ServiceError } from "../../runtime/errors.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY, plus } from "../../runtime/time.ts";
import { readUsualCost } from "../budget.ts";
import { isAudited } from "../checking/thresholds.ts";
import type { EventsTable } from "../projects/events-table.ts";
import { NO_VIEWS, REPORT_VIEWS, readViewsSince } from "../projects/views.ts";
import type { ScanSettings } from "../settings.ts";
import { SCAN_SETTINGS } from "../settings.ts";
import type { Bill } from "./bill.ts";
import { billOf, MONTH_DAYS } from "./bill.ts";
import type { PastChecks } from "./change-rates.ts";
import { checksToExpiry, readPastChecks, scannedShare } from "./change-rates.ts";
import type { Audits, FleetEvents, Member } from "./fleet.ts";
import { ADVISED_DAYS, auditsAmong, readFleet } from "./fleet.ts";

/** A setting that is off, and the bill if it were `days`. */
export interface Offer {
  setting: "unchanged_refresh_days" | "unseen_after_days";
  days: number;
  /** Null if it cannot be priced. */
  bill: Bill | null;
  /** What the figure lacks, or why there is none. */
  caveat: string | null;
}

export interface ScanSavings {
  /** Those that ticks would consider, and those that the thresholds would skip. */
  projects: number;
  skipped: number;
  audits: Audits;
  /** For a scan of each project that is not quiet every `refresh_days`, whatever the limits. */
  scans_a_month: number;
  /** The scans that the quiet projects would get under the other settings, whatever the limits. */
  scans_avoided_a_month: number;
  usd_saved_a_month: number | null;
  /** `after` is with `--set`. They are the same if that changes nothing for scans. */
  bill: { before: Bill; after: Bill };
  price: { usd: number; from: "reported" | "given" } | null;
  offers: Offer[];
  /** Against the settings before `--set`; null if those are the same. */
  changed: { newly_skipped: string[]; newly_scanned: string[] } | null;
  notes: string[];
}

export interface ScanQuestion {
  now: Date;
  before: ScanSettings;
  costUsd?: number;
  events: FleetEvents;
}

interface Pricing {
  table: EventsTable;
  now: Date;
  price: number | undefined;
  viewsSince: Date | null;
}

/** Those that ticks check, once the settings have been in force for a while. */
function checkedAmong(fleet: Member[], { unseen_after_days }: ScanSettings): Member[] {
  return unseen_after_days ? fleet.filter(({ lacks_views }) => !lacks_views) : fleet;
}

function isScanned({ treatment }: Member): boolean {
  return treatment !== "quiet";
}

function shortOfPast({ checks }: PastChecks, settings: ScanSettings): string | false {
  // Enough checks for a batch to grow too old, but two at least and four at most.
  const wanted = Math.min(Math.max(checksToExpiry(settings), 2), 4);
  return (
    checks > 0 &&
    checks <= wanted &&
    `The events reach back too little to show how often projects change, which takes ${counted(settings.activity_window_days + wanted * settings.refresh_days, "day")} of them. So the figure for unchanged_refresh_days is the most that could be saved.`
  );
}

function shortOfViews(days: number, { now, viewsSince }: Pricing): string | false {
  if (!viewsSince) return `${NO_VIEWS} ${REPORT_VIEWS}`;
  return (
    viewsSince > plus(now, -days * DAY) &&
    `The application has been reporting who opens the suggestions for under ${counted(days, "day")}, so the figure for unseen_after_days is the most that could be saved.`
  );
}

/** The bill, and what it lacks. */
async function priceOf(fleet: Member[], settings: ScanSettings, pricing: Pricing): Promise<[Bill, string[]]> {
  const { unchanged_refresh_days: unchanged, unseen_after_days: unseen } = settings;
  const checked = checkedAmong(fleet, settings);
  const scanned = checked.filter(isScanned);
  const compared = unchanged ? scanned.filter(({ id, allowlisted }) => !allowlisted && !isAudited(id, settings)) : [];
  const families = compared.map(({ family }) => family);
  const past = await readPastChecks(pricing.table, families, settings, pricing.now);
  const demand = {
    checked: checked.length,
    always: scanned.length - compared.length,
    compared: compared.length,
    shares: past.roots.map((counts) => scannedShare(counts, settings)),
  };
  const caveats = [shortOfPast(past, settings), unseen > 0 && shortOfViews(unseen, pricing)];
  return [billOf(demand, settings, pricing.price), caveats.filter((text) => text !== false)];
}

async function scansOfQuiet(fleet: Member[], settings: ScanSettings, pricing: Pricing): Promise<number> {
  const asActive = fleet.filter((one) => !isScanned(one)).map((one): Member => ({ ...one, treatment: "active" }));
  const unlimited = { ...settings, min_events_in_window: 0, max_children_per_tick: Infinity };
  const [bill] = await priceOf(asActive, unlimited, { ...pricing, price: undefined });
  return bill.scans;
}

async function offerOf(
  setting: Offer["setting"],
  fleet: Member[],
  settings: ScanSettings,
  pricing: Pricing,
): Promise<Offer> {
  const offer = { setting, days: ADVISED_DAYS };
  try {
    const [bill, caveats] = await priceOf(fleet, { ...settings, [setting]: ADVISED_DAYS }, pricing);
    const isKnown = setting !== "unseen_after_days" || pricing.viewsSince !== null;
    return { ...offer, bill: isKnown ? bill : null, caveat: caveats.find((text) => text.includes(setting)) ?? null };
  } catch (error) {
    // Nobody asked for this figure, so a long read that fails must not take the others with it.
    if (!(error instanceof ServiceError)) throw error;
    return { ...offer, bill: null, caveat: `The past weeks' events could not be read. ${error.message}.` };
  }
}

function scannedOf(fleet: Member[], settings: ScanSettings): Set<string> {
  return new Set(
    checkedAmong(fleet, settings)
      .filter(isScanned)
      .map(({ id }) => id),
  );
}

/** `events` must have been counted in the windows of both `settings` and `before`. */
export async function measureScanSavings(
  db: Postgres,
  table: EventsTable,
  settings: ScanSettings,
  { now, before, costUsd, events }: ScanQuestion,
): Promise<ScanSavings> {
  const reported = await readUsualCost(db);
  const price = reported ?? costUsd;
  const pricing = { table, now, price, viewsSince: await readViewsSince(db, now) };
  const fleet = await readFleet(db, events, settings, now);
  const [after, caveats] = await priceOf(fleet, settings, pricing);
  const isSame = (Object.keys(SCAN_SETTINGS) as (keyof ScanSettings)[]).every(
    (key) => String(settings[key]) === String(before[key]),
  );
  const fleetBefore = isSame ? fleet : await readFleet(db, events, before, now);
  const [billBefore] = isSame ? [after] : await priceOf(fleetBefore, before, pricing);
  const [scanned, scannedBefore] = [scannedOf(fleet, settings), scannedOf(fleetBefore, before)];
  const off = (["unchanged_refresh_days", "unseen_after_days"] as const).filter((setting) => !settings[setting]);

  const aMonth = (projects: number): number => Math.round((projects * MONTH_DAYS) / settings.refresh_days);
  const skipped = fleet.filter((one) => !isScanned(one)).length;
  const avoided = await scansOfQuiet(fleet, settings, pricing);
  return {
    projects: fleet.length,
    skipped,
    audits: auditsAmong(fleet, settings),
    scans_a_month: aMonth(fleet.length - skipped),
    scans_avoided_a_month: avoided,
    usd_saved_a_month: price === undefined ? null : Math.round(avoided * price * 100) / 100,
    bill: { before: billBefore, after },
    price: price === undefined ? null : { usd: price, from: reported === null ? "given" : "reported" },
    offers: await Array.fromAsync(off, (setting) => offerOf(setting, fleet, settings, pricing)),
    changed: isSame
      ? null
      : {
          newly_skipped: [...scannedBefore.difference(scanned)],
          newly_scanned: [...scanned.difference(scannedBefore)],
        },
    notes: [
      !fleet.length && "No project is approved and in an open tier. A projects file must set ai_approved.",
      after.limited_by !== null &&
        `${after.limited_by} allows fewer scans than are due. That holds the bill down, and makes projects wait longer than refresh_days.`,
      ...caveats,
    ].filter((note) => note !== false),
  };
}
