import type { Env } from "./config.ts";
import { messageOf, ServiceError } from "./errors.ts";
import { SECOND } from "./time.ts";

interface AwsOptions {
  region: string | undefined;
  endpoint: string | undefined;
  credentials: { accessKeyId: string; secretAccessKey: string; sessionToken: string | undefined } | undefined;
  requestHandler: { connectionTimeout: number; socketTimeout: number };
}

/** The SDK's standard variables, taken from `env` and not from the process. Any that is absent is left to the SDK. */
export function awsOptions(env: Env, service: "SQS" | "EVENTBRIDGE"): AwsOptions {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
  return {
    region: env.AWS_REGION,
    endpoint: env[`AWS_ENDPOINT_URL_${service}`],
    credentials:
      accessKeyId && secretAccessKey
        ? { accessKeyId, secretAccessKey, sessionToken: env.AWS_SESSION_TOKEN }
        : undefined,
    requestHandler: { connectionTimeout: 3 * SECOND, socketTimeout: 10 * SECOND },
  };
}

export function failedIn(service: string): (error: unknown) => never {
  return (error) => {
    throw new ServiceError(service, messageOf(error));
  };
}

/**
 * SQS and EventBridge refuse single entries under HTTP 200. `send` gives back the refused ones, which get
 * one more try. After a throw the caller sends all again: every receiver copes with a repeat.
 */
export async function sendBatch<Entry>(
  service: string,
  entries: Entry[],
  send: (entries: Entry[]) => Promise<Entry[]>,
): Promise<void> {
  let refused = await send(entries).catch(failedIn(service));
  if (refused.length) refused = await send(refused).catch(failedIn(service));
  if (refused.length) throw new ServiceError(service, `refused ${refused.length} of ${entries.length} entries`);
}
