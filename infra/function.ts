import { FUNCTION_IMPACTS } from "../packages/alarms/alarms.ts";
import { capitalized } from "../packages/presentation/words.ts";
import { TIMEOUT_SECONDS } from "../packages/runtime/topology.ts";
import { alarm, sumOf } from "./alarms.ts";
import { service } from "./options.ts";

export type FunctionName = keyof typeof TIMEOUT_SECONDS;

/** The Lambda for a file of `functions/`, with alarms on its errors and its throttles. */
export function lambda(name: FunctionName, args: Partial<sst.aws.FunctionArgs>): sst.aws.Function {
  const fn = new sst.aws.Function(capitalized(name), {
    handler: `functions/${name.replace(/[A-Z]/g, "-$&").toLowerCase()}.handler`,
    runtime: "nodejs24.x",
    architecture: "arm64",
    memory: "512 MB",
    timeout: `${TIMEOUT_SECONDS[name]} seconds`,
    environment: { POWERTOOLS_SERVICE_NAME: service },
    ...args,
  });
  // An invocation that Lambda throttles never starts, and does not count among the errors.
  for (const metric of ["Errors", "Throttles"])
    alarm(
      `${capitalized(name)}${metric}`,
      FUNCTION_IMPACTS[name],
      sumOf("AWS/Lambda", metric, { FunctionName: fn.name }),
    );
  return fn;
}

/** Lambda stops a function that feeds its own queue after 16 rounds. Rows in Postgres bound these chains instead. */
export function allowRecursion(name: FunctionName, fn: sst.aws.Function): void {
  new aws.lambda.FunctionRecursionConfig(`${capitalized(name)}Recursion`, {
    functionName: fn.name,
    recursiveLoop: "Allow",
  });
}
