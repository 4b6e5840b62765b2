import { listen } from "../../packages/hosts/local/front.ts";

export const SCAN_SECRET = `whsec_${Buffer.alloc(32, 7).toString("base64")}`;

export const suggestion = (skill_name: string, rest = {}) => ({
  kind: "canonical",
  skill_name,
  title: `Watch ${skill_name}`,
  why_here: "It matters here.",
  ...rest,
});

export const batchOf = (...skills: string[]) => ({ items: skills.map((skill) => suggestion(skill)), notes: "studied" });

export interface ScanRequest {
  scan_id: string;
  project_id: string;
  result_token: string;
  deadline: string;
  hidden_skills: string[];
}

/** An operator's agent. Set `answer` to say what it does. */
export async function startAgent() {
  const agent = {
    requests: [] as { headers: Record<string, string>; text: string; body: ScanRequest }[],
    answer: (_: ScanRequest): Response | Promise<Response> => Response.json(batchOf()),
    ...(await listen(async (request) => {
      const text = await request.text();
      agent.requests.push({ headers: Object.fromEntries(request.headers), text, body: JSON.parse(text) });
      return agent.answer(JSON.parse(text));
    })),
  };
  return agent;
}
