// Each handler, bundled as SST bundles it and given only its own links, runs in `sst dev`'s worker.

import { spawn } from "node:child_process";
import { text } from "node:stream/consumers";
import { afterAll, expect, test } from "vitest";
import { listen } from "../../packages/hosts/local/front.ts";
import type { QueueName } from "../../packages/runtime/topology.ts";
import { HOURLY, startApplication } from "../support/application.ts";
import { startingAt } from "../support/shifted-clock.ts";
import { useWorld } from "../support/use-world.ts";
import { synthesize } from "./synthesis.ts";

const { functions } = await synthesize();
const world = await useWorld();
const application = await startApplication(world);
afterAll(application.close);

/** One invocation over Lambda's Runtime API. */
async function invoke(name: string, event: object, without?: string) {
  const answered = Promise.withResolvers<{ kind: string; body: unknown }>();
  const startedAt = performance.now();
  let delivered = false;
  const runtime = await listen(async (request) => {
    if (request.method === "POST")
      answered.resolve({ kind: request.url.split("/").at(-1), body: JSON.parse((await request.text()) || "null") });
    if (delivered) return new Promise(() => {});
    delivered = true;
    return Response.json(event, {
      headers: { "lambda-runtime-aws-request-id": "1", "lambda-runtime-deadline-ms": String(world.ago(-900_000)) },
    });
  });
  const stack = { ...world.host.env, ...application.env, CACHE_PREFIX: "forerunner" };
  const links = Object.keys(functions[name].links).filter((link) => link !== without);
  const worker = spawn(
    process.execPath,
    [
      ...startingAt(world.time),
      ".sst/platform/dist/nodejs-runtime/index.js",
      functions[name].bundle.replace(".mjs", ".handler"),
    ],
    {
      env: {
        ...Object.fromEntries(Object.entries(stack).filter(([variable]) => /^AWS_|^QUERY_LOG_TABLE$/.test(variable))),
        ...Object.fromEntries(
          links.map((link) => [`SST_RESOURCE_${link}`, JSON.stringify({ value: stack[link] ?? "" })]),
        ),
        SST_RESOURCE_App: '{"name":"forerunner","stage":"test"}',
        POWERTOOLS_SERVICE_NAME: "forerunner-test",
        AWS_LAMBDA_RUNTIME_API: new URL(runtime.url).host,
      },
    },
  );
  const output = Promise.all([text(worker.stdout), text(worker.stderr)]);
  const answer = await answered.promise;
  // The next process starts where this one's clock has got to.
  world.advance(Math.ceil(performance.now() - startedAt));
  worker.kill();
  await runtime.close();
  return { ...answer, output: (await output).join("") };
}

const batch = (bodies: { body: string }[]) => ({
  Records: bodies.map(({ body }, n) => ({ messageId: `m${n}`, body, attributes: { ApproximateReceiveCount: "1" } })),
});
const waiting = async (queue: QueueName) => batch(await world.stack.queues.held(queue));
const rule = () => ({
  source: "aws.events",
  "detail-type": "Scheduled Event",
  time: world.time.toISOString(),
  detail: {},
});
const request = (method: string, rawPath: string, body?: unknown) => ({
  version: "2.0",
  routeKey: "$default",
  rawPath,
  rawQueryString: "",
  headers: { authorization: `Bearer ${world.host.env.FORERUNNER_TOKEN}`, "content-type": "application/json" },
  body: JSON.stringify(body),
  isBase64Encoded: false,
  requestContext: { domainName: "api.invalid", http: { method, path: rawPath } },
});
const ALL_DONE = { kind: "response", body: { batchItemFailures: [] } };

test("a project goes from the API through the planner, the checker and the scanner, and back", async () => {
  await world.addEvents(world.activity("a/b", 200, 4, "error"));
  await world.enable();
  expect(await invoke("Api", request("PUT", "/projects", [{ id: "a/b", ai_approved: true }]))).toMatchObject({
    body: { statusCode: 200 },
  });
  expect((await invoke("Planner", rule())).kind).toBe("response");

  const checked = await invoke("Checker", await waiting("check"));
  expect(checked).toMatchObject(ALL_DONE);
  const lines = checked.output
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(lines).toContainEqual(
    expect.objectContaining({ message: "check decided", project: "a/b", function_request_id: "1" }),
  );
  expect(lines).toContainEqual(
    expect.objectContaining({ ChecksForwarded: 1, service: "forerunner-test", _aws: expect.anything() }),
  );

  expect(await invoke("Scanner", await waiting("scan"))).toMatchObject(ALL_DONE);
  const { body } = await invoke("Api", request("GET", "/projects/a%2Fb/suggestions"));
  expect(JSON.parse(body.body)).toMatchObject({ status: "fresh", items: [{ id: "error-spikes" }] });
});

test("a shape goes through the selector, the warm planner and the warmer, and is never logged", async () => {
  await world.addLog(world.runs(7, { kind: "WebQ", filter: "tenant-text" }, 2));
  await world.set(HOURLY);
  const steps = [await invoke("Selector", rule()), await invoke("WarmPlanner", rule())];
  steps.push(await invoke("Warmer", await waiting("warm")));
  expect(steps).toMatchObject([{ kind: "response" }, { kind: "response" }, ALL_DONE]);
  expect([application.requests.length, world.reads("forerunner: ingest").length]).toEqual([1, 1]);
  expect(steps.map(({ output }) => output).join()).not.toMatch(/tenant-text|warm-secret/);
});

test("the bundles can load the pg and redis drivers", async () => {
  // Nothing listens there, so a refused connection shows that the driver got as far as trying.
  world.configure({ DATABASE_URL: "postgres://user:password@127.0.0.1:2/db" });
  expect((await invoke("Planner", rule())).body.errorMessage).toContain("Postgres: no answer (ECONNREFUSED)");
  world.configure({ UPSTASH_REDIS_REST_URL: "", REDIS_URL: "redis://127.0.0.1:2" });
  expect((await invoke("Api", request("GET", "/warming/selection"))).body.body).toContain(
    "Redis: no answer (ECONNREFUSED)",
  );
});

test("a missing secret fails the invocation by name", async () => {
  expect(await invoke("Checker", batch([]), "CLICKHOUSE_URL")).toMatchObject({
    kind: "error",
    body: { errorMessage: expect.stringContaining("CLICKHOUSE_URL: is not set") },
  });
});
