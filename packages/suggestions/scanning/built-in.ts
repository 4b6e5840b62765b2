// The default scanner: fixed rules over a project's event names and counts. It uses no model.

import { counted } from "../../presentation/words.ts";
import { digest } from "../../runtime/hash.ts";
import type { Host } from "../../runtime/host.ts";
import type { EventsTable } from "../projects/events-table.ts";
import { type Item, judgeBatch } from "./batch.ts";
import { type EventCounts, type NamedCount, readEventCounts } from "./event-counts.ts";
import type { Study } from "./scanner.ts";

const THEMES = [
  {
    pattern: /\b(exceptions?|errors?|crash(es|ed)?|fatal|panic|fail(ed|ure|ures)?)\b/,
    skill_name: "error-spikes",
    title: "Catch spikes in errors",
    description: "Compares each hour's errors with the usual rate, and reports a jump or a new kind.",
    minutes: 60,
  },
  {
    pattern:
      /\b(purchase[ds]?|(order|checkout) (completed?|placed)|payment (succeeded|completed|received)|invoice paid|subscription (started|created))\b/,
    skill_name: "purchase-drops",
    title: "Catch drops in purchases",
    description: "Compares each day's purchases with the same weekday before, and reports a fall.",
    minutes: 360,
  },
  {
    pattern: /\b(sign(ed)? ?ups?|registered|registration|(account|user) created|trial started)\b/,
    skill_name: "signup-drops",
    title: "Catch drops in sign-ups",
    description: "Compares each day's sign-ups with the same weekday before, and reports a fall.",
    minutes: 1440,
  },
];

/** "$exception", "userSignedUp" and "Order_Completed" as lower-case words. */
function words(name: string): string {
  return name.replace(/(?<=[a-z])(?=[A-Z])|[^A-Za-z]+/g, " ").toLowerCase();
}

/** The first that fits, so that "purchase_failed" is an error and not a purchase. */
function themeOf(event: NamedCount): (typeof THEMES)[number] | undefined {
  return THEMES.find(({ pattern }) => pattern.test(words(event.name)));
}

function label({ name }: NamedCount): string {
  const characters = [...name.replace(/\p{Cc}/gu, " ")];
  return name ? `"${characters.slice(0, 40).join("")}${characters.length > 40 ? "…" : ""}"` : "events";
}

function slug(prefix: string, { name }: NamedCount): string {
  const readable = words(name).slice(0, 40).split(" ").filter(Boolean);
  return [prefix, ...readable, digest(name).slice(0, 6)].join("-");
}

/** A window starts and ends in mid-day, so it touches one date more than it has days. */
function evidence(counts: EventCounts, event: NamedCount): string {
  const times = `${counts.capped ? "at least " : ""}${counted(event.count, "time")}`;
  return `${event.name ? label(event) : "Events"} arrived ${times} on ${counted(Math.min(event.days, counts.windowDays), "day")}`;
}

function confidence(count: number): Item["confidence"] {
  return count >= 1000 ? "high" : count >= 100 ? "medium" : "low";
}

function themed(counts: EventCounts): Item[] {
  return THEMES.flatMap((theme) => {
    const matching = counts.events.filter((event) => themeOf(event) === theme);
    const count = matching.reduce((sum, event) => sum + event.count, 0);
    if (count < 20) return [];
    const quoted = matching.slice(0, 3).map((event) => evidence(counts, event));
    return {
      kind: "canonical",
      skill_name: theme.skill_name,
      title: theme.title,
      why_here: `In the last ${counted(counts.windowDays, "day")}, ${quoted.join("; ")}.`,
      description: theme.description,
      draft_body: "",
      proposed_config: { run_interval_minutes: theme.minutes, emit: true },
      gap: false,
      confidence: confidence(count),
    };
  });
}

/** Events that came most days and then fell silent while others went on. Errors stopping is good news. */
function stopped(counts: EventCounts): Item[] {
  if (counts.capped || !counts.events.some((event) => event.silent_days === 0)) return [];
  return counts.events
    .filter(({ count, days, silent_days }) => silent_days >= 3 && days >= 4 && count >= 10 * days)
    .filter((event) => event.days >= 0.7 * (counts.windowDays - event.silent_days) && themeOf(event) !== THEMES[0])
    .slice(0, 2)
    .map((event) => ({
      kind: "custom",
      skill_name: slug("stopped", event),
      title: `Find out why ${label(event)} stopped`,
      why_here: `${evidence(counts, event)}, then not for ${counted(event.silent_days, "day")} while other events went on.`,
      description: "Reports when an event that used to come every day is missing.",
      draft_body: `Each day, count ${label(event)}. If there is none while other events arrive, report when it was last seen and what changed then.`,
      proposed_config: { run_interval_minutes: 1440, emit: true },
      gap: true,
      confidence: confidence(event.count),
    }));
}

/** The busiest event that comes nearly every day. A capped read has seen enough volume whatever its dates. */
function steady(counts: EventCounts): Item[] {
  return counts.events
    .filter((event) => !themeOf(event) && event.count >= Math.max(100, 20 * event.days))
    .filter((event) => counts.capped || (event.days >= 0.8 * counts.windowDays && event.silent_days <= 1))
    .slice(0, 1)
    .map((event) => ({
      kind: "custom",
      skill_name: slug("volume", event),
      title: `Alarm on the volume of ${label(event)}`,
      why_here: `In the last ${counted(counts.windowDays, "day")}, ${evidence(counts, event)}: enough for a change to stand out.`,
      description: "Reports a day whose volume is far from the usual.",
      draft_body: `Each day, count ${label(event)} and compare it with the same weekday of the last four weeks. Report a count under half or over twice their median.`,
      proposed_config: { run_interval_minutes: 1440, emit: true },
      gap: false,
      confidence: confidence(event.count),
    }));
}

export function builtInStudy(host: Host, table: EventsTable): Study {
  return async (scan, settings) => {
    const counts = await readEventCounts(table, scan.family, settings.activity_window_days, host.now());
    const items = [...themed(counts), ...stopped(counts), ...steady(counts)];
    const seen = `${counts.capped ? "the first " : ""}${counted(counts.total, "event")} in ${counted(counts.windowDays, "day")}`;
    return judgeBatch({
      items,
      notes: `Built-in rules read ${seen}${items.length ? "" : "; none of the rules applies"}.`,
    });
  };
}
