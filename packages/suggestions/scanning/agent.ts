import { Webhook } from "standardwebhooks";
import * as z from "zod";
import { httpUrl, readConfig } from "../../runtime/config.ts";
import { networkProblem, ServiceError } from "../../runtime/errors.ts";
import type { Host } from "../../runtime/host.ts";
import { jsonOrUndefined, parseExactly } from "../../runtime/json.ts";
import { epochSeconds, SECOND } from "../../runtime/time.ts";
import { costIn, judgeAnswer, MAX_BATCH_BYTES, type ScanResult, whyNoBatch } from "./batch.ts";
import type { Study } from "./scanner.ts";

const secret = z
  .string()
  .regex(
    /^(whsec_)?(?=[A-Za-z0-9+/]{4})([A-Za-z0-9+/=]{4})+$/,
    'must be base64, such as "whsec_$(openssl rand -base64 32)"',
  );

/** Studies a project by a signed call to the operator's agent. */
export function connectAgent(host: Host): Study {
  const config = readConfig(host.env, {
    SCAN_URL: httpUrl,
    SCAN_SECRET: secret,
    FORERUNNER_URL: httpUrl,
    SCAN_ANSWER_SECONDS: z.coerce.number().positive().max(45).default(45),
  });
  const webhook = new Webhook(config.SCAN_SECRET);

  return async (scan, settings) => {
    const body = JSON.stringify({
      type: "scan.requested",
      scan_id: scan.id,
      project_id: scan.project_id,
      project_name: scan.project_name,
      environment_ids: scan.family,
      triggered_by: scan.triggered_by,
      activity_window_days: settings.activity_window_days,
      hidden_skills: scan.hidden,
      changes: scan.changes,
      previous_batch: scan.previous_batch,
      deadline: scan.deadline,
      result_url: `${config.FORERUNNER_URL.replace(/\/$/, "")}/scans/${scan.id}/result`,
      result_token: scan.credential,
    });
    // The real time, not the host's, since the agent compares it with its own clock.
    const sentAt = new Date();
    const signal = AbortSignal.timeout(config.SCAN_ANSWER_SECONDS * SECOND);
    try {
      const response = await fetch(config.SCAN_URL, {
        method: "POST",
        redirect: "manual",
        signal,
        body,
        headers: {
          "content-type": "application/json",
          "webhook-id": scan.id,
          "webhook-timestamp": String(epochSeconds(sentAt)),
          "webhook-signature": webhook.sign(scan.id, sentAt, body),
        },
      });
      return await readAnswer(response);
    } catch (error) {
      // A slow agent is at work, and a retry could pay for that work twice.
      if (signal.aborted)
        return { failure: `the agent gave no answer in ${config.SCAN_ANSWER_SECONDS} s`, kind: "silence" };
      throw new ServiceError("The agent", networkProblem(error));
    }
  };
}

/** Undefined if it is too long. */
async function readBody(body: Response["body"]): Promise<string | undefined> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of body ?? []) {
    bytes += chunk.length;
    if (bytes > MAX_BATCH_BYTES) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

async function readAnswer({ status, body }: Response): Promise<ScanResult | "later"> {
  if (status === 202) {
    await body?.cancel();
    return "later";
  }
  const text = await readBody(body);
  const answer = jsonOrUndefined(text ?? "", parseExactly);
  const cost_usd = costIn(answer);
  if (status === 429 || status >= 500) return { failure: `answered HTTP ${status}`, kind: "retry", cost_usd };
  if (status !== 200) return { failure: `the agent answered HTTP ${status}`, cost_usd };
  if (text === undefined) return { failure: `the agent's answer is over ${MAX_BATCH_BYTES} bytes` };
  return {
    ...(judgeAnswer(answer) ?? { failure: `the agent's answer is not a batch: ${whyNoBatch(answer)}` }),
    cost_usd,
  };
}
