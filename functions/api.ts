import { handle, type LambdaEvent } from "@hono/aws-lambda";
import { createApi } from "../packages/api/app.ts";
import { lambda } from "../packages/runtime/lambda.ts";

export const handler = lambda((host) => {
  const answer = handle(createApi(host));
  return (event) => answer(event as LambdaEvent);
});
