import { listen } from "../../packages/local/front.ts";
import { HOUR } from "../../packages/runtime/time.ts";
import type { World } from "./world.ts";

/** A small analytics product. It caches results by exact query for an hour, and logs each one that it computes. */
export async function startApplication(world: World) {
  let computedAt = new Map<string, number>();

  async function ask(project: string, query: object, name?: string) {
    const key = project + JSON.stringify(query);
    const hit = (computedAt.get(key) ?? 0) > world.ago(HOUR);
    if (hit) return true;
    computedAt.set(key, world.time.getTime());
    await world.addLog(world.runs(project, query, 1, { at: world.time.getTime(), request_name: name }));
    return false;
  }

  const fresh = () => ({
    requests: [] as { project: string; text: string; authorization: string | null }[],
    /** Answers in the application's place, unless it gives undefined. */
    misbehave: (_project: string, _text: string): Response | undefined | Promise<Response | undefined> => undefined,
  });
  const server = await listen(async (request) => {
    const project = decodeURIComponent(new URL(request.url).pathname.split("/")[2] ?? "");
    const text = await request.text();
    application.requests.push({ project, text, authorization: request.headers.get("authorization") });
    const { query, name } = JSON.parse(text);
    return (
      (await application.misbehave(project, text)) ??
      Response.json({ results: [], error: null, is_cached: await ask(project, query, name) })
    );
  });
  const application = {
    ...fresh(),
    ...server,
    env: { WARM_URL: `${server.url}/projects/{project_id}/query`, WARM_TOKEN: "warm-secret" },
    /** A user's request. Gives whether it was a cache hit. */
    ask,
    reset() {
      computedAt = new Map();
      Object.assign(application, fresh());
    },
  };
  return application;
}
