// The server that SCAN_URL names. It accepts a scan at once and posts the result later, since a model may take
// longer than Forerunner waits for an answer.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { Webhook } from "standardwebhooks";
import { config } from "./config.js";
import { study } from "./study.js";

const HOUR = 3_600_000;
/** A request holds the previous batch, which is 1 MB at most. */
const MAX_REQUEST_BYTES = 2_000_000;
/** The longest that a queue keeps a message, and so the latest that a scan can be repeated. */
const REMEMBER_MS = 14 * 24 * HOUR;

const webhook = new Webhook(config.SCAN_SECRET);
const accepted = new Set();

/** The result has been paid for, and Forerunner takes it past the deadline too, so an outage is waited out. */
async function deliver(scan, result) {
  const giveUpAt = Date.parse(scan.deadline) + 6 * HOUR;
  do {
    const response = await fetch(scan.result_url, {
      method: "POST",
      headers: { authorization: `Bearer ${scan.result_token}`, "content-type": "application/json" },
      body: JSON.stringify(result),
      signal: AbortSignal.timeout(60_000),
    }).catch(() => undefined);
    await response?.body?.cancel();
    if (response?.ok) return;
    if (response && response.status < 500) throw new Error(`Forerunner refused the result: HTTP ${response.status}`);
    await sleep(5000);
  } while (Date.now() < giveUpAt);
  throw new Error("Forerunner has been down for hours, and could not take the result");
}

async function run(scan) {
  const result = await study(scan);
  console.log(JSON.stringify({ scan_id: scan.scan_id, error: result.error, cost_usd: result.cost_usd }));
  await deliver(scan, result);
}

createServer(async (request, response) => {
  if (!(Number(request.headers["content-length"]) <= MAX_REQUEST_BYTES)) return response.writeHead(413).end();
  let scan;
  try {
    scan = webhook.verify(await text(request), request.headers);
  } catch {
    return response.writeHead(401).end();
  }
  response.writeHead(202).end();

  if (accepted.has(scan.scan_id)) return;
  accepted.add(scan.scan_id);
  setTimeout(() => accepted.delete(scan.scan_id), REMEMBER_MS);
  run(scan).catch((error) => console.error(JSON.stringify({ scan_id: scan.scan_id, error: error.message })));
}).listen(config.PORT, config.HOST, () => console.log(`Listening on ${config.HOST}:${config.PORT}`));
