// The real selector, planner and sender in front of the judge's cache, hour after hour.
import { listen } from "../../packages/hosts/local/front.ts";
import type { Application } from "../judge/cache.ts";
import { runApplication, simulate } from "../judge/cache.ts";
import type { Ask } from "../judge/fleet.ts";
import { asRows } from "./judged.ts";
import type { World } from "./world.ts";

const HOUR = 3600;

/** The application has been running since the first of `asks`, and warming starts at `from`, a whole hour. Each of
 * `calls`, which are in order of time, is made when the clock reaches it. */
export async function startLive(
  world: World,
  asks: Ask[],
  application: Application,
  from: number,
  env = {},
  calls: { at: number; call(): Promise<unknown> }[] = [],
) {
  const running = runApplication(application);
  let [asked, logged, warmedUntil] = [0, 0, from];
  const now = () => Number(world.time) / 1000;
  function askUntil(time: number) {
    while (asks[asked]?.at <= time) running.ask(asks[asked++]);
  }
  const toCall = [...calls];
  async function goTo(time: number) {
    while (toCall[0]?.at <= time) {
      await world.runUntil(toCall[0].at * 1000);
      await toCall.shift().call();
    }
    await world.runUntil(time * 1000);
    askUntil(time);
    await world.addLog(asRows(running.log.slice(logged), logged));
    logged = running.log.length;
  }

  const server = await listen(async (request) => {
    const { query, refresh } = await request.json();
    const project = decodeURIComponent(new URL(request.url).pathname.slice(1));
    askUntil(now());
    const ms = running.warm({ at: now(), project, query }, refresh === "force_blocking");
    if (ms) await world.clock.keepWaiting(Math.ceil(ms));
    return Response.json({ is_cached: !ms });
  });
  world.configure({ WARM_URL: `${server.url}/{project_id}`, WARM_TOKEN: "secret", ...env });
  await world.set({ WEB_ANALYTICS_WARMING_ENABLED: true });
  world.time = new Date(from * 1000);

  return {
    [Symbol.asyncDispose]: server.close,
    log: running.log,
    waited: running.waited,
    /** Runs the schedules up to `until`, or until `isDone` after a pass. */
    async runUntil(until: number, isDone = () => false) {
      for (; warmedUntil < until && !isDone(); warmedUntil += HOUR) {
        world.calls.length = 0;
        await goTo(warmedUntil);
        await world.fire("selector");
        await goTo(warmedUntil + 300);
        await world.fire("warmPlanner");
        await world.drain(["warm"]);
        // The standbys would find no pass, and delivering them takes as long as the rest.
        world.delayed = world.delayed.filter(({ body }) => !body.includes("standby"));
      }
    },
    /** The query time that users were truly spared between two times, and what they would have waited unwarmed. */
    truth(since: number, until: number) {
      const unwarmed = simulate(asks, application).waited(since, until).queries;
      return { unwarmed, spared: unwarmed - running.waited(since, until).queries };
    },
  };
}
