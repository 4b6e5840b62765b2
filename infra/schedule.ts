import { FUNCTION_IMPACTS } from "../packages/alarms/alarms.ts";
import { SCHEDULE_MINUTES } from "../packages/runtime/topology.ts";
import { capitalized } from "../packages/runtime/words.ts";
import { alarm, sumOf } from "./alarms.ts";
import { lambda } from "./function.ts";

/** A function and its EventBridge rule. The target has no input of its own, so the function gets the event's `time`. */
export function scheduled(name: keyof typeof SCHEDULE_MINUTES, args: Partial<sst.aws.FunctionArgs>): void {
  const fn = lambda(name, args);
  const id = capitalized(name);
  const rule = new aws.cloudwatch.EventRule(`${id}Rule`, {
    scheduleExpression: `cron(${SCHEDULE_MINUTES[name]} * * * ? *)`,
  });
  new aws.cloudwatch.EventTarget(`${id}Target`, { rule: rule.name, arn: fn.arn });
  new aws.lambda.Permission(`${id}RulePermission`, {
    action: "lambda:InvokeFunction",
    function: fn.name,
    principal: "events.amazonaws.com",
    sourceArn: rule.arn,
  });
  alarm(`${id}NotInvoked`, FUNCTION_IMPACTS[name], sumOf("AWS/Events", "FailedInvocations", { RuleName: rule.name }));
}
