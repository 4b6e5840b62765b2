// Which life is used, where it came from, and whether the log agrees. Every command says it in these words.

import { duration, when } from "../../../presentation/words.ts";
import { SECOND } from "../../../runtime/time.ts";
import type { CacheClock } from "../history.ts";
import type { Life, Lives } from "./lives.ts";
import { isSameLife } from "./lives.ts";

const SOURCES: Record<Life["from"], string> = {
  answer: "as the application's answers say",
  setting: "as FRESH_SECONDS says",
  profile: "as the profile says",
  log: "as the log shows",
  default: "by default, since nothing states a life",
};

const DOUBTS: Record<NonNullable<Life["doubt"]>, string> = {
  few_requests: "The log cannot tell, since too few queries were asked for again",
  no_reloads: "The log cannot tell, since hardly any query was computed twice within a working day",
  no_clear_edge: "The log cannot tell, since its queries were computed again after all lengths of time",
  not_read: "The log has not been checked yet; the next selection does that",
};

/** "10 minutes", "1 hour", "no cache". */
export function lifeInWords(seconds: number): string {
  if (!seconds) return "no cache";
  return isSameLife(seconds, 3600) ? "1 hour" : duration(seconds * SECOND);
}

function clockInWords({ every, offset }: CacheClock): string {
  const shift = ((offset % every) + every) % every;
  return `every ${lifeInWords(every)} on the UTC clock${shift ? `, and ${duration(shift * SECOND)} more` : ""}`;
}

/** Whether the log shows another life than the one that is used. */
export function isDisputed({ life_seconds, log_shows }: Life): boolean {
  return log_shows !== null && !isSameLife(life_seconds, log_shows);
}

function agreement(life: Life): string[] {
  const { from, log_shows, doubt, shown_at, entry } = life;
  if (entry.clock)
    return [`None outlasts the next emptying of the cache, which the profile puts ${clockInWords(entry.clock)}.`];
  if (log_shows === null) return [`${DOUBTS[doubt ?? "not_read"]}.`];
  const sentences: string[] = [];
  if (isDisputed(life)) sentences.push(`The log disagrees: it shows ${lifeInWords(log_shows)}.`);
  else if (from !== "log") sentences.push("The log agrees.");
  else if (entry.seconds) sentences.push(`The profile says ${lifeInWords(entry.seconds)}.`);
  if (doubt && shown_at) sentences.push(`The log last showed this clearly on ${when(shown_at).slice(0, 10)}.`);
  return sentences;
}

/** Where the life comes from, and what the log says of it. */
export function describeSource(life: Life): string {
  return [`${SOURCES[life.from]}.`, ...agreement(life)].join(" ");
}

function describeLife(results: string, life: Life): string {
  return `${results} are taken to last ${lifeInWords(life.life_seconds)}, ${describeSource(life)}`;
}

export function describeLives({ usual, entries, shorter_answer }: Lives): string {
  if (!usual.life_seconds)
    return ["The log shows no result cache, or one that lasts under 5 minutes.", ...agreement(usual)].join(" ");
  const others = entries.filter(
    (life) => life.requests > 0 && life.entry !== usual.entry && !isSameLife(life.life_seconds, usual.life_seconds),
  );
  return [
    describeLife(others.length ? "Most results" : "Results", usual),
    ...others.map((life) =>
      describeLife(life.entry.when === "{}" ? "The rest" : `Those with ${life.entry.when}`, life),
    ),
    ...(shorter_answer ? [`The application's latest answers gave only ${lifeInWords(shorter_answer)}.`] : []),
  ].join(" ");
}
