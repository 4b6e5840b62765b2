// Who waited, and for how long. A dashboard's queries run together, so a person waits only for the slowest of them.

import { SECOND } from "../../runtime/time.ts";
import { machineOf } from "../forecast/ttl/machines.ts";
import { pageLoadsOf } from "../forecast/ttl/page-loads.ts";
import type { LoggedVariant, Simulated } from "./cache-model.ts";

/** One project's scored requests, each by its place among all the requests of the log, variant after variant. */
interface ProjectLoads {
  project_id: string;
  pageLoads: number[][];
  ofMachines: number[];
}

export interface Loads {
  projects: ProjectLoads[];
  machines: number;
  /** The requests of the machines that come by the clock. */
  byTheClock: number[];
}

export function groupIntoLoads(log: LoggedVariant[], scoredFrom: number): Loads {
  const ofPeople = new Map<string, { place: number; start: number }[]>();
  const ofMachines = new Map<string, number[]>();
  const byTheClock: number[] = [];
  let [place, machines] = [-1, 0];
  for (const variant of log) {
    const [people, others] = [ofPeople.get(variant.project_id) ?? [], ofMachines.get(variant.project_id) ?? []];
    const machine = machineOf(variant.requests.map(({ time }) => time));
    for (const { time, ms, wasComputed } of variant.requests) {
      place++;
      if (time < scoredFrom) continue;
      if (machine === "by_the_clock") byTheClock.push(place);
      // The log has the time at which a query ended.
      if (machine) others.push(place);
      else people.push({ place, start: wasComputed ? time - ms / SECOND : time });
    }
    if (machine) machines++;
    ofPeople.set(variant.project_id, people);
    ofMachines.set(variant.project_id, others);
  }

  const projects = [...ofPeople].map(([project_id, requests]) => {
    const pageLoads = pageLoadsOf(requests).map((load) => load.map(({ place }) => place));
    return { project_id, pageLoads, ofMachines: ofMachines.get(project_id) ?? [] };
  });
  return { projects, machines, byTheClock };
}

/** In milliseconds. `queries` adds up the durations of all misses, of which `machines` is a part. */
export interface Waiting {
  queries: number;
  machines: number;
  pages: number;
}

function waitingOf({ pageLoads, ofMachines }: Omit<ProjectLoads, "project_id">, waited: Float64Array): Waiting {
  const machines = ofMachines.reduce((sum, place) => sum + (waited[place] ?? 0), 0);
  const waiting = { queries: machines, machines, pages: 0 };
  for (const places of pageLoads) {
    let slowest = 0;
    for (const place of places) {
      waiting.queries += waited[place] ?? 0;
      slowest = Math.max(slowest, waited[place] ?? 0);
    }
    waiting.pages += slowest;
  }
  return waiting;
}

function added(all: Waiting[], scale = 1): Waiting {
  const sum = (key: keyof Waiting): number => scale * all.reduce((total, one) => total + one[key], 0);
  return { queries: sum("queries"), machines: sum("machines"), pages: sum("pages") };
}

/**
 * A log of misses hides some requests, so the truth lies between `least` and `most`. `queries`, `machines` and
 * `pages` are halfway between the two.
 */
export interface Waited extends Waiting {
  least: Waiting;
  most: Waiting;
  /** In the order of `Loads.projects`. */
  projects: Waiting[];
  /** The part of `machines` that comes by the clock. */
  byTheClock: number;
}

export function countWaiting({ projects, byTheClock }: Loads, { waited, mayHaveWaited }: Simulated): Waited {
  const least = projects.map((project) => waitingOf(project, waited));
  const most = projects.map((project) => waitingOf(project, mayHaveWaited));
  const middle = least.map((low, index) => added([low, most[index] as Waiting], 1 / 2));
  return {
    ...added(middle),
    least: added(least),
    most: added(most),
    projects: middle,
    byTheClock: waitingOf({ pageLoads: [], ofMachines: byTheClock }, waited).machines,
  };
}
