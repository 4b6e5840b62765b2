import { FUNCTION_IMPACTS, UNFINISHED_PERIODS } from "../packages/alarms/alarms.ts";
import { capitalized } from "../packages/presentation/words.ts";
import { FINISHED } from "../packages/runtime/host.ts";
import { periodSeconds, SCHEDULE_MINUTES, SCHEDULE_RETRIES, type ScheduleName } from "../packages/runtime/topology.ts";
import { alarm, calculated, counted, sumOf } from "./alarms.ts";
import { lambda } from "./function.ts";

/** A function and its EventBridge rule. The target has no input of its own, so the function gets the event's `time`. */
export function scheduled(name: ScheduleName, args: Partial<sst.aws.FunctionArgs>): void {
  const fn = lambda(name, { ...args, retries: SCHEDULE_RETRIES });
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

  // Fires if the rule triggered but no run finished. An alarm on missing data alone would fire on every new stage.
  // So this one is silent for a rule that has been disabled.
  const sums = {
    fired: sumOf("AWS/Events", "TriggeredRules", { RuleName: rule.name }),
    finished: counted(FINISHED[name]),
  };
  alarm(`${id}NotFinished`, FUNCTION_IMPACTS[name], {
    ...calculated("IF(FILL(finished, 0) > 0, 0, FILL(fired, 0))", sums, periodSeconds(name)),
    evaluationPeriods: UNFINISHED_PERIODS,
  });
}
