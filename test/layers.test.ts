// Imports go one way. This table is the rule; docs/development.md describes it.
import { globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

const BASE = ["runtime", "presentation"];
const CAPABILITIES = [...BASE, "suggestions", "warming"];
const PRODUCT = [...CAPABILITIES, "settings"];
const SERVE_LIBRARIES = ["pg-boss", "prom-client"];
const ENGINES = ["chdb-wasm", "@electric-sql/pglite", "js-redis-server", "fauxqs"];

/**
 * Each layer, and all that it may import besides itself. A file is in the layer whose name is the longest start of its
 * path, and a layer that may import `warming` may import the layers inside it. Other libraries are open to all.
 */
const LAYERS: Record<string, string[]> = {
  runtime: [],
  presentation: ["runtime/time.ts"],
  files: BASE,
  "suggestions/settings.ts": BASE,
  "suggestions/budget.ts": [...BASE, "suggestions/settings.ts"],
  ...stacked("suggestions", ["settings.ts", "budget.ts"], {
    projects: [],
    outcomes: ["projects"],
    checking: ["projects", "outcomes"],
    scanning: ["projects", "outcomes"],
    planning: ["projects", "outcomes", "checking", "scanning"],
    evidence: ["projects", "outcomes", "checking", "scanning", "planning"],
  }),
  "warming/settings.ts": BASE,
  // Pure functions: no store, no network and no clock.
  "warming/forecast": ["runtime/time.ts", "runtime/hash.ts", "runtime/topology.ts", "warming/settings.ts"],
  ...stacked("warming", ["settings.ts", "forecast"], {
    application: [],
    ingest: ["application"],
    "forecast/ttl": ["application"],
    select: ["application", "ingest"],
    payoff: ["application", "ingest", "select"],
    send: ["application", "ingest", "select", "payoff"],
    replay: ["application", "ingest", "select", "send/plan.ts"],
  }),
  settings: CAPABILITIES,
  api: PRODUCT,
  doctor: PRODUCT,
  assessment: [...PRODUCT, "doctor"],
  report: [...PRODUCT, "assessment"],
  functions: [...PRODUCT, "api"],
  "hosts/invoker.ts": [...BASE, "functions"],
  alarms: PRODUCT,
  "hosts/serve": [...PRODUCT, "api", "hosts/invoker.ts", "alarms", "sql-template-tag", ...SERVE_LIBRARIES],
  "hosts/local": [...PRODUCT, "api", "hosts/invoker.ts", "sql-template-tag", ...ENGINES],
  cli: [...PRODUCT, "doctor", "assessment", "report", "files", "hosts", "package.json"],
};

/** What a layer may not import, though the table above would let it. */
const EXCEPT: Record<string, string[]> = {
  cli: ["sql-template-tag", "hosts/local/clickhouse-engine.ts"],
  "warming/forecast": ["node:"],
};

function stacked(capability: string, shared: string[], folders: Record<string, string[]>) {
  return Object.fromEntries(
    Object.entries(folders).map(([folder, below]) => [
      `${capability}/${folder}`,
      [...BASE, ...[...shared, ...below].map((name) => `${capability}/${name}`)],
    ]),
  );
}

const isIn = (path: string, layer: string) => path === layer || path.startsWith(layer.replace(/(?<!:)$/, "/"));

function mayImport(file: string, specifier: string) {
  const [layer] = Object.keys(LAYERS)
    .filter((name) => isIn(file.replace("packages/", ""), name))
    .sort((a, b) => b.length - a.length);
  const isOurs = specifier.startsWith(".");
  const target = isOurs ? join(dirname(file), specifier).replace("packages/", "") : specifier;
  if (!layer || EXCEPT[layer]?.some((name) => isIn(target, name))) return false;
  if (!isOurs && ![...ENGINES, ...SERVE_LIBRARIES].includes(target)) return true;
  return [layer, ...LAYERS[layer]].some((name) => isIn(target, name));
}

test("every import keeps to the layers", () => {
  const files = globSync("{packages,functions}/**/*.ts").filter((file) => !file.endsWith(".test.ts"));
  const imports = files.flatMap((file) =>
    [...readFileSync(file, "utf8").matchAll(/(?:^import |\bfrom |\bimport\()"([^"]+)"(?:;|\)| with)/gm)].map(
      ([, specifier]) => [file, specifier],
    ),
  );
  expect(imports.length).toBeGreaterThan(files.length);
  expect(imports.filter(([file, specifier]) => !mayImport(file, specifier))).toEqual([]);
});

test("the judge shares no code with the product, nor with the other tests", () => {
  const imports = globSync("test/judge/*.ts").flatMap(
    (file) => readFileSync(file, "utf8").match(/from "[^"]+"/g) ?? [],
  );
  expect(new Set(imports.map((text) => text.replace(/"(\.\/|node:).*/, "$1")))).toEqual(
    new Set(["from ./", "from node:"]),
  );
});

test.each([
  ["packages/runtime/time.ts", "../warming/settings.ts"],
  ["packages/warming/ingest/store.ts", "../select/cut.ts"],
  ["packages/warming/send/passes.ts", "../../suggestions/budget.ts"],
  ["packages/warming/forecast/learn.ts", "../../runtime/postgres.ts"],
  ["packages/warming/forecast/learn.ts", "node:fs"],
  ["functions/api.ts", "fauxqs"],
  ["packages/cli/main.ts", "sql-template-tag"],
  ["packages/unlisted/new.ts", "zod"],
])("%s may not import %s", (file, specifier) => {
  expect(mayImport(file, specifier)).toBe(false);
});
