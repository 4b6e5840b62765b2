// Each link is named after the variable that it supplies, to the functions and to commands under `sst shell`.
import { readCertificates } from "../packages/runtime/stores/tls.ts";
import { readProfileFile } from "../packages/warming/application/configured.ts";
import { configuredEndpoint } from "../packages/warming/application/request.ts";
import { service } from "./options.ts";

export type Variable = sst.Linkable<{ value: $util.Input<string> }>;

/** A function that links this gets the value and, unlike with SST's own links, only the action that is named. */
export function variable(
  name: string,
  value: $util.Input<string>,
  grant?: [action: string, arn: $util.Input<string>],
): Variable {
  const include = grant && [sst.aws.permission({ actions: [grant[0]], resources: [grant[1]] })];
  return new sst.Linkable(name, { properties: { value }, include });
}

/** Linux starts no program with a variable of over 128 KiB. This leaves room for the variable's name. */
const MAX_LINK_BYTES = 130_000;

/**
 * The content of the file that `source` names. Functions get their links in a file, so Lambda's 4 KB of environment is no
 * limit. But `sst shell` puts each link into one variable, as JSON, and a link that is too long would stop every command.
 */
function fileVariable(name: string, source: string, content: string): Variable {
  // Go's JSON, which SST writes, spends six bytes on each of these characters.
  const bytes = Buffer.byteLength(JSON.stringify(content).replace(/[<>&\u2028\u2029]/g, "\\u0000"));
  if (bytes > MAX_LINK_BYTES) {
    throw new Error(
      `${source}: the file takes ${bytes} bytes as a variable of \`sst shell\`, and the limit is ${MAX_LINK_BYTES}. Make it smaller.`,
    );
  }
  return variable(name, content);
}

function ifSet(...names: string[]): Variable[] {
  return names.flatMap((name) => (process.env[name] ? [variable(name, process.env[name])] : []));
}

const required = (name: string): sst.Secret => new sst.Secret(name);
const optional = (name: string): sst.Secret => new sst.Secret(name, "");

/** Fails the deploy if `check` throws, where every function would otherwise fail after it. */
function checked(secret: sst.Secret, check: (value: string) => unknown): sst.Secret {
  secret.value.apply((value) => value && check(value));
  return secret;
}

function refuseLocalCertificate(url: string): void {
  const file = URL.parse(url)?.searchParams.get("sslrootcert");
  if (file && file !== "system")
    throw new Error(
      "DATABASE_URL: sslrootcert names a file that the functions will not have. Remove it, and set STORES_CA to that file.",
    );
}

const { STORES_CA } = process.env;
const authority = STORES_CA
  ? [fileVariable("STORES_CA_PEM", "STORES_CA", readCertificates("STORES_CA", STORES_CA))]
  : [];

/** Every function has these, so Redis is verified by the same authority. */
export const postgres = [checked(required("DATABASE_URL"), refuseLocalCertificate), ...authority];
export const apiToken = required("FORERUNNER_TOKEN");
export const cache = [
  optional("REDIS_URL"),
  optional("UPSTASH_REDIS_REST_URL"),
  optional("UPSTASH_REDIS_REST_TOKEN"),
  variable("CACHE_PREFIX", service),
];
export const agent = [optional("SCAN_URL"), optional("SCAN_SECRET"), ...ifSet("SCAN_ANSWER_SECONDS")];
export const warmUrl = checked(optional("WARM_URL"), (WARM_URL) => configuredEndpoint({ ...process.env, WARM_URL }));
export const sending = [optional("WARM_TOKEN"), ...ifSet("WARM_CONCURRENCY")];

const clickhouse = required("CLICKHOUSE_URL");
export const eventsTable = [
  clickhouse,
  ...ifSet("EVENTS_TABLE", "EVENTS_PROJECT_COLUMN", "EVENTS_TIME_COLUMN", "EVENTS_NAME_COLUMN", "ACTIVITY_GUARD_ROWS"),
];
/** With the profile, these say whose stored demand to use. */
export const logName = ifSet("QUERY_LOG_TABLE", "QUERY_LOG_CLUSTER");
export const queryLog = [clickhouse, ...logName];

const { APPLICATION } = process.env;
export const profile = APPLICATION
  ? [fileVariable("APPLICATION_JSON", "APPLICATION", readProfileFile(APPLICATION))]
  : ifSet("QUERY_KIND_PREFIX");
