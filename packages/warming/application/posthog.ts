import { isDeepStrictEqual } from "node:util";
import { valueAt } from "./paths.ts";
import document from "./posthog.json" with { type: "json" };
import type { Profile } from "./profile.ts";
import { checkProfile } from "./profile.ts";

/** The default profile. `kindPrefix` is QUERY_KIND_PREFIX. */
export function postHogProfile(kindPrefix?: string): Profile {
  const only = kindPrefix ? { "query.kind": { starts_with: kindPrefix } } : document.tag.only;
  return checkProfile("PostHog's profile", { ...document, tag: { ...document.tag, only } });
}

/** The prefix under which `profile` counts just what PostHog's does, if there is one. */
export function postHogPrefix({ tag, shape_ignores }: Profile): string | undefined {
  const prefix = valueAt(tag.only["query.kind"], "0.starts_with");
  if (typeof prefix !== "string") return undefined;
  const own = postHogProfile(prefix);
  return isDeepStrictEqual([tag, shape_ignores], [own.tag, own.shape_ignores]) ? prefix : undefined;
}
