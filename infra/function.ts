import { TIMEOUT_SECONDS } from "../packages/runtime/topology.ts";
import { alarm, sumOf } from "./alarms.ts";
import { service } from "./options.ts";

export type FunctionName = keyof typeof TIMEOUT_SECONDS;

export function capitalized(name: string): string {
  return name.charAt(0).toUpperCase() + name.slice(1);
}

/** The Lambda for a file of `functions/`, with an alarm on its errors. */
export function lambda(name: FunctionName, impact: string, args: Partial<sst.aws.FunctionArgs>): sst.aws.Function {
  const fn = new sst.aws.Function(capitalized(name), {
    handler: `functions/${name.replace(/[A-Z]/g, "-$&").toLowerCase()}.handler`,
    runtime: "nodejs24.x",
    architecture: "arm64",
    memory: "512 MB",
    timeout: `${TIMEOUT_SECONDS[name]} seconds`,
    environment: { POWERTOOLS_SERVICE_NAME: service },
    ...args,
  });
  alarm(`${capitalized(name)}Errors`, impact, sumOf("AWS/Lambda", "Errors", { FunctionName: fn.name }));
  return fn;
}

/** Lambda stops a function that feeds its own queue after 16 rounds. Rows in Postgres bound these chains instead. */
export function allowRecursion(name: FunctionName, fn: sst.aws.Function): void {
  new aws.lambda.FunctionRecursionConfig(`${capitalized(name)}Recursion`, {
    functionName: fn.name,
    recursiveLoop: "Allow",
  });
}
