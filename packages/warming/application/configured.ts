// Which profile is in force. APPLICATION names a file. Functions and a local stack get that file's content, as
// APPLICATION_JSON, so that they need no file and cannot disagree.

import * as z from "zod";
import type { Env } from "../../runtime/config.ts";
import { readConfig } from "../../runtime/config.ts";
import { ConfigError, messageOf } from "../../runtime/errors.ts";
import { jsonOrUndefined } from "../../runtime/json.ts";
import { readJsonFile } from "../../runtime/text-files.ts";
import { postHogProfile } from "./posthog.ts";
import type { Profile } from "./profile.ts";
import { checkProfile } from "./profile.ts";

const MAX_BYTES = 1_000_000;

/** The file's content on one line, once it has passed every check. */
export function readProfileFile(file: string): string {
  let document: unknown;
  try {
    document = readJsonFile(file, MAX_BYTES);
  } catch (error) {
    throw new ConfigError(`${file}: ${messageOf(error)}`);
  }
  checkProfile(file, document);
  // With no apostrophe, it can stand between them in a dotenv file.
  return JSON.stringify(document).replaceAll("'", "\\u0027");
}

export function configuredProfile(env: Env): Profile {
  const { APPLICATION, APPLICATION_JSON, QUERY_KIND_PREFIX } = readConfig(env, {
    APPLICATION: z.string().optional(),
    APPLICATION_JSON: z.string().optional(),
    QUERY_KIND_PREFIX: z
      .string()
      .regex(/^[\w.:-]+$/, "must be letters, digits and _ . : -")
      .optional(),
  });
  const json = APPLICATION_JSON ?? (APPLICATION && readProfileFile(APPLICATION));
  return json ? checkProfile("APPLICATION", jsonOrUndefined(json)) : postHogProfile(QUERY_KIND_PREFIX);
}
