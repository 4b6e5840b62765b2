// Which TTL is used, where it came from, and whether the log agrees. Every command says it in these words.

import { duration, when } from "../../../presentation/words.ts";
import { SECOND } from "../../../runtime/time.ts";
import type { CacheClock } from "../history.ts";
import type { Ttl, Ttls } from "./ttls.ts";
import { isSameTtl } from "./ttls.ts";

const SOURCES: Record<Ttl["from"], string> = {
  answer: "as the application's answers say",
  setting: "as FRESH_SECONDS says",
  profile: "as the profile says",
  log: "as the log shows",
  default: "by default, since nothing states a TTL",
};

const DOUBTS: Record<NonNullable<Ttl["doubt"]>, string> = {
  few_requests: "The log cannot tell, since too few queries were asked for again",
  no_reloads: "The log cannot tell, since hardly any query was computed twice within a working day",
  no_clear_edge: "The log cannot tell, since its queries were computed again after all lengths of time",
  not_read: "The log has not been checked yet; the next selection does that",
};

/** "10 minutes", "1 hour", "no cache". */
export function ttlInWords(seconds: number): string {
  if (!seconds) return "no cache";
  return isSameTtl(seconds, 3600) ? "1 hour" : duration(seconds * SECOND);
}

function clockInWords({ every, offset }: CacheClock): string {
  const shift = ((offset % every) + every) % every;
  return `every ${ttlInWords(every)} on the UTC clock${shift ? `, and ${duration(shift * SECOND)} more` : ""}`;
}

/** Whether the log shows another TTL than the one that is used. */
export function isDisputed({ life_seconds, log_shows }: Ttl): boolean {
  return log_shows !== null && !isSameTtl(life_seconds, log_shows);
}

function agreement(ttl: Ttl): string[] {
  const { from, log_shows, doubt, shown_at, entry } = ttl;
  if (entry.clock)
    return [`None outlasts the next emptying of the cache, which the profile puts ${clockInWords(entry.clock)}.`];
  if (log_shows === null) return [`${DOUBTS[doubt ?? "not_read"]}.`];
  const sentences: string[] = [];
  if (isDisputed(ttl)) sentences.push(`The log disagrees: it shows ${ttlInWords(log_shows)}.`);
  else if (from !== "log") sentences.push("The log agrees.");
  else if (entry.seconds) sentences.push(`The profile says ${ttlInWords(entry.seconds)}.`);
  if (doubt && shown_at) sentences.push(`The log last showed this clearly on ${when(shown_at).slice(0, 10)}.`);
  return sentences;
}

/** Where the TTL comes from, and what the log says of it. */
function describeSource(ttl: Ttl): string {
  return [`${SOURCES[ttl.from]}.`, ...agreement(ttl)].join(" ");
}

function describeTtl(results: string, ttl: Ttl): string {
  return `${results} are taken to last ${ttlInWords(ttl.life_seconds)}, ${describeSource(ttl)}`;
}

export function describeTtls({ usual, entries, shorter_answer }: Ttls): string {
  if (!usual.life_seconds)
    return ["The log shows no result cache, or one that lasts under 5 minutes.", ...agreement(usual)].join(" ");
  const others = entries.filter(
    (ttl) => ttl.requests > 0 && ttl.entry !== usual.entry && !isSameTtl(ttl.life_seconds, usual.life_seconds),
  );
  return [
    describeTtl(others.length ? "Most results" : "Results", usual),
    ...others.map((ttl) => describeTtl(ttl.entry.when === "{}" ? "The rest" : `Those with ${ttl.entry.when}`, ttl)),
    ...(shorter_answer ? [`The application's latest answers gave only ${ttlInWords(shorter_answer)}.`] : []),
  ].join(" ");
}
