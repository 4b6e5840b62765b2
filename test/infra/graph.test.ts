import { readFileSync } from "node:fs";
import { rootCertificates } from "node:tls";
import { expect, test } from "vitest";
import { range } from "../support/random.ts";
import { scratchFile } from "../support/scratch.ts";
import { synthesize } from "./synthesis.ts";

const graph = await synthesize();
const all = (type: string, from = graph) =>
  from.resources.filter((resource) => resource.type.startsWith("aws:") && resource.type.endsWith(`:${type}`));
const nameOf = (arn: unknown) => graph.resources.find((resource) => resource.arn === arn)?.name;
const fn = (name: string, from = graph) =>
  all("Function", from).find((resource) => resource.name === `${name}Function`);
const alarmsOn = (metric: string) =>
  all("MetricAlarm").filter(({ inputs }) => JSON.stringify(inputs).includes(`"${metric}"`));

test.each([
  ["Planner", "cron(0/30 * * * ? *)"],
  ["Selector", "cron(0 * * * ? *)"],
  ["WarmPlanner", "cron(5 * * * ? *)"],
])("%s runs on the rule %s, gets the rule's own event, and is alarmed if it fails", (name, schedule) => {
  const target = all("EventTarget").find(({ inputs }) => inputs.arn === fn(name).arn);
  const rule = all("EventRule").find(({ name }) => name === target.inputs.rule);
  expect(rule.inputs.scheduleExpression).toBe(schedule);
  expect(Object.keys(target.inputs).filter((key) => key.startsWith("input"))).toEqual([]);
  expect(all("Permission").map(({ inputs }) => inputs)).toContainEqual(
    expect.objectContaining({ function: fn(name).inputs.name, principal: "events.amazonaws.com", sourceArn: rule.arn }),
  );
  expect(alarmsOn("FailedInvocations").map(({ inputs }) => inputs.dimensions)).toContainEqual({
    RuleName: rule.name,
  });
  expect(alarmsOn("Errors").map(({ inputs }) => inputs.dimensions)).toContainEqual({
    FunctionName: fn(name).inputs.name,
  });
});

test.each([
  ["Checker", 45, 10],
  ["Scanner", 60, 10],
  ["Warmer", 900, 2],
])(
  "%s reports partial failures, is capped on its mapping, and redrives to an alarmed queue",
  (name, timeout, maximumConcurrency) => {
    const mapping = all("EventSourceMapping").find(({ inputs }) => inputs.functionName === fn(name).arn).inputs;
    expect(mapping).toMatchObject({
      functionResponseTypes: ["ReportBatchItemFailures"],
      scalingConfig: { maximumConcurrency },
    });
    expect(fn(name).inputs.timeout).toBe(timeout);
    expect(fn(name).inputs).not.toHaveProperty("reservedConcurrentExecutions");

    const queue = all("Queue").find(({ arn }) => arn === mapping.eventSourceArn).inputs;
    const redrive = JSON.parse(queue.redrivePolicy);
    const deadLetters = all("Queue").find(({ arn }) => arn === redrive.deadLetterTargetArn).inputs;
    expect([queue.maxMessageSize, deadLetters.maxMessageSize]).toEqual([1_048_576, 1_048_576]);
    expect(queue.visibilityTimeoutSeconds).toBeGreaterThanOrEqual(6 * timeout);
    expect(queue.visibilityTimeoutSeconds).toBeLessThanOrEqual(43_200);
    expect([redrive.maxReceiveCount, deadLetters.messageRetentionSeconds]).toEqual([5, 1_209_600]);
    expect(alarmsOn("ApproximateNumberOfMessagesVisible").map(({ inputs }) => inputs.dimensions)).toContainEqual({
      QueueName: deadLetters.name,
    });
  },
);

test("the functions that feed their own queue may recurse", () => {
  const named = (type: string, key: string) =>
    Object.fromEntries(all(type).map(({ inputs }) => [inputs.functionName, inputs[key]]));
  expect(named("FunctionRecursionConfig", "recursiveLoop")).toEqual({
    [fn("Checker").inputs.name]: "Allow",
    [fn("Warmer").inputs.name]: "Allow",
  });
  for (const { inputs } of all("Function"))
    expect([inputs.runtime, inputs.timeout <= 900]).toEqual(["nodejs24.x", true]);
});

test.each(["Planner", "Selector", "WarmPlanner"])("a run of %s that is cut off is tried twice more", (name) => {
  const config = all("FunctionEventInvokeConfig").find(({ inputs }) => inputs.functionName === fn(name).inputs.name);
  expect(config?.inputs.maximumRetryAttempts).toBe(2);
});

test.each([
  ["Planner", 1800],
  ["Selector", 3600],
  ["WarmPlanner", 3600],
])("%s is alarmed if its rule has fired in three periods of %i s in which no run finished", (name, period) => {
  const { rule } = all("EventTarget").find(({ inputs }) => inputs.arn === fn(name).arn).inputs;
  expect(alarmsOn(`${name}Finished`)[0]?.inputs).toMatchObject({
    evaluationPeriods: 3,
    metricQueries: [
      { expression: "IF(FILL(finished, 0) > 0, 0, FILL(fired, 0))" },
      { id: "fired", metric: { metricName: "TriggeredRules", dimensions: { RuleName: rule }, period } },
      { id: "finished", metric: { metricName: `${name}Finished`, period } },
    ],
  });
});

test("every function is alarmed if Lambda throttles it", () => {
  expect(new Set(alarmsOn("Throttles").map(({ inputs }) => inputs.dimensions.FunctionName))).toEqual(
    new Set(all("Function").map(({ inputs }) => inputs.name)),
  );
});

const REDIS = "REDIS_URL UPSTASH_REDIS_REST_TOKEN UPSTASH_REDIS_REST_URL";
test.each([
  ["Planner", "DATABASE_URL", "PutEvents Bus, SendMessage Check, SendMessage Scan", "eventbridge sqs"],
  [
    "Checker",
    "CLICKHOUSE_URL DATABASE_URL",
    "PutEvents Bus, ReceiveMessage Check, SendMessage Check, SendMessage Scan",
    "eventbridge sqs clickhouse",
  ],
  [
    "Scanner",
    "CLICKHOUSE_URL DATABASE_URL SCAN_SECRET SCAN_URL",
    "PutEvents Bus, ReceiveMessage Scan",
    "eventbridge clickhouse",
  ],
  ["Selector", `CLICKHOUSE_URL DATABASE_URL ${REDIS}`, "", "clickhouse upstash"],
  ["WarmPlanner", `CLICKHOUSE_URL DATABASE_URL ${REDIS} WARM_URL`, "SendMessage Warm", "sqs clickhouse upstash"],
  ["Warmer", "DATABASE_URL WARM_TOKEN WARM_URL", "ReceiveMessage Warm, SendMessage Warm", "sqs"],
  [
    "Api",
    `DATABASE_URL FORERUNNER_TOKEN ${REDIS}`,
    "PutEvents Bus, SendMessage Scan, SendMessage Warm",
    "eventbridge sqs upstash hono",
  ],
])("%s has only the secrets, permissions and clients that it uses", (name, secrets, permissions, clients) => {
  const { links, packages } = graph.functions[name];
  expect(
    Object.keys(links)
      .filter((link) => links[link].type.endsWith("Secret"))
      .sort()
      .join(" "),
  ).toBe(secrets);
  expect(JSON.stringify(fn(name).inputs.environment)).not.toContain("secret-");

  const role = all("Role").find(({ arn }) => arn === fn(name).inputs.role).inputs;
  const granted = role.inlinePolicies
    .flatMap(({ policy }) => JSON.parse(policy).statements)
    .flatMap(({ actions, resources }) =>
      actions.flatMap((action) =>
        resources.map((arn) => `${action.split(":")[1]} ${nameOf(arn).replace(/(Queue)+$|Bus$/, "")}`),
      ),
    );
  // Receiving takes these two as well.
  const receiving = granted
    .filter((grant) => grant.startsWith("Receive"))
    .flatMap((grant) =>
      ["DeleteMessage", "GetQueueAttributes"].map((action) => grant.replace("ReceiveMessage", action)),
    );
  expect(granted.sort()).toEqual([...permissions.split(", ").filter(Boolean), ...receiving].sort());

  const heavy =
    /eventbridge|sqs|clickhouse|upstash|hono|chdb|pglite|redis-server|fauxqs|commander|plot|parquet|pg-boss|prom-client|tinypool/;
  expect([...new Set(packages.flatMap((name) => heavy.exec(name)?.[0] ?? []))].sort()).toEqual(
    clients.split(" ").sort(),
  );
});

test("every alarm goes to the topic and is explained in the docs", () => {
  const docs = readFileSync("docs/operations.md", "utf8");
  for (const { name, inputs } of all("MetricAlarm")) {
    expect(inputs.alarmActions).toEqual([all("Topic")[0].arn]);
    expect(docs).toContain(
      `${name.replace(/Alarm$/, "").replace(/^.*(Errors|Throttles|NotInvoked|NotFinished)$/, "…$1")}\``,
    );
  }
  expect(
    ["GuardTrips", "SelectionFailures", "WarmTokenRejected", "WarmsDropped", "WarmsThrottled"].map(
      (metric) => alarmsOn(metric).length,
    ),
  ).toEqual([1, 1, 1, 1, 1]);
});

const profile = {
  tag: { project: "org", query: "q", ours: { by: "us" }, ignore: { by: range(3000).map((n) => `it's job ${n}`) } },
};

test("a private network, a concurrency, a table and a profile far past Lambda's 4 KB of environment reach the functions that need them", async () => {
  const custom = await synthesize({
    VPC_SUBNETS: "subnet-1, subnet-2",
    VPC_SECURITY_GROUPS: "sg-1",
    CHECK_CONCURRENCY: "3",
    WARM_CONCURRENCY: "7",
    EVENTS_TABLE: "db.mine",
    APPLICATION: await scratchFile("app.json", JSON.stringify(profile)),
  });
  expect(fn("Checker", custom).inputs.vpcConfig).toEqual({
    subnetIds: ["subnet-1", "subnet-2"],
    securityGroupIds: ["sg-1"],
  });
  expect(
    all("EventSourceMapping", custom)
      .map(({ inputs }) => inputs.scalingConfig.maximumConcurrency)
      .sort(),
  ).toEqual([10, 2, 3]);
  expect(["Api", "Planner"].map((name) => fn(name, custom).inputs.vpcConfig)).toEqual([undefined, undefined]);
  expect(custom.functions.Warmer.links.WARM_CONCURRENCY.value).toBe("7");
  expect(custom.functions.Checker.links.EVENTS_TABLE.value).toBe("db.mine");

  const linked = Object.entries(custom.functions).filter(([, { links }]) => links.APPLICATION_JSON);
  expect(
    Object.fromEntries(linked.map(([name, { links }]) => [name, JSON.parse(links.APPLICATION_JSON.value)])),
  ).toEqual({ Selector: profile, WarmPlanner: profile, Warmer: profile });
  for (const { inputs } of all("Function", custom))
    expect(JSON.stringify(inputs.environment).length).toBeLessThan(4096);
});

test("for private stores every function joins the network and trusts their authority, and the API is bounded", async () => {
  const [certificate] = rootCertificates;
  const custom = await synthesize({
    VPC_SUBNETS: "subnet-1",
    VPC_SECURITY_GROUPS: "sg-1",
    VPC_STORES: "true",
    STORES_CA: await scratchFile("ca.pem", certificate),
    SST_SECRET_UPSTASH_REDIS_REST_URL: undefined,
    SST_SECRET_UPSTASH_REDIS_REST_TOKEN: undefined,
  });
  expect(all("Function", custom).map(({ inputs }) => inputs.vpcConfig.subnetIds)).toEqual(Array(7).fill(["subnet-1"]));
  expect(Object.values(custom.functions).map(({ links }) => links.STORES_CA_PEM.value)).toEqual(
    Array(7).fill(certificate),
  );
  expect([fn("Api", custom), fn("Api")].map(({ inputs }) => inputs.reservedConcurrentExecutions)).toEqual([
    20,
    undefined,
  ]);
});

test("a profile that would not fit in a variable of `sst shell` stops the deploy", async () => {
  // Under the limit as a file, and over it once its quotes are escaped.
  const profile = { tag: { project: "org", query: "q", ignore: { by: range(14_000).map((n) => `j${n}`) } } };
  const APPLICATION = await scratchFile("app.json", JSON.stringify(profile));
  await expect(synthesize({ APPLICATION })).rejects.toThrow(/APPLICATION: the file takes \d+ bytes/);
});

test.each([
  [{ APPLICATION: "package.json" }, /package.json: tag: is required/],
  [{ CHECK_CONCURRENCY: "1" }, /CHECK_CONCURRENCY/],
  [{ SST_SECRET_DATABASE_URL: undefined }, /sst secret set DATABASE_URL/],
  [{ SST_SECRET_DATABASE_URL: "postgres://a@b/c?sslrootcert=ca.pem" }, "set STORES_CA"],
  [{ SST_SECRET_WARM_URL: "https://app.example/{qeury.card}" }, "{qeury.card} is not one of"],
])("a deploy with %j is refused", async (env, message) => {
  await expect(synthesize(env)).rejects.toThrow(message);
});
