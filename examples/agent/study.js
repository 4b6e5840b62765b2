// One scan, from Forerunner's request to the result that it takes.
import { summarizeEvents } from "./events.js";
import { askModel } from "./model.js";

/** The list grows for as long as a project TTLs, and the prompt must not. */
const MAX_HIDDEN_IN_PROMPT = 200;

export async function study(scan) {
  let events;
  try {
    events = await summarizeEvents(scan);
  } catch (error) {
    return { error: `the events could not be read (${error.type ?? error.code ?? error.name})`, cost_usd: 0 };
  }
  if (!events.length) return { items: [], notes: "The project has no recent events.", cost_usd: 0 };

  const answer = await askModel({
    today: new Date().toISOString().slice(0, 10),
    window_days: scan.activity_window_days,
    events,
    hidden_skills: scan.hidden_skills.slice(0, MAX_HIDDEN_IN_PROMPT),
    previous_skills: scan.previous_batch?.items.map((item) => item.skill_name) ?? [],
  });
  if (answer.error) return answer;

  // The model was asked to leave these out, but may not have.
  const wanted = answer.items.filter((item) => !scan.hidden_skills.includes(item.skill_name));
  return { ...answer, items: wanted.map((item) => ({ ...item, kind: "custom" })) };
}
