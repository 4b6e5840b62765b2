// The profile: all that is particular to an application.
import * as z from "zod";
import { ConfigError, describeIssues } from "../../runtime/errors.ts";
import { isObject } from "../../runtime/json.ts";
import { MAX_TTL_SECONDS, MIN_TTL_SECONDS } from "../settings.ts";
import { conditions, isWithin, path } from "./paths.ts";
import { ELSEWHERE, IN_HEADERS, isValue, placeholdersIn, stringsOf } from "./placeholders.ts";

function checkPlaceholders(template: unknown, context: z.RefinementCtx): void {
  for (const [keys, text] of stringsOf(template)) {
    const found = placeholdersIn(text);
    const refuse = (message: string): void => context.addIssue({ code: "custom", path: keys, message });
    if (found.includes("{token}")) refuse("{token} may stand in headers only");
    else if (found.some((name) => isValue(name) && name !== text)) refuse("a placeholder must be the whole value");
    else if (found[0] === text && !isValue(text)) refuse(`${text} is not one of ${ELSEWHERE}`);
  }
}

const fields = z.record(z.string(), z.json(), "must be an object").superRefine(checkPlaceholders);

const jwt = z.strictObject({
  claims: fields.refine(
    (claims) => !("iat" in claims || "exp" in claims),
    "may not hold iat or exp, which Forerunner sets",
  ),
});

const header = z
  .string()
  .regex(/^[\x20-\x7e]*$/, "must be printable ASCII")
  .refine(
    (text) => placeholdersIn(text).every((name) => IN_HEADERS.includes(name)),
    `may hold only the placeholders ${IN_HEADERS.join(", ")}`,
  );

/** `fetch` replaces these with its own, or fails the request that has one. */
const RESERVED_HEADERS = [
  "host",
  "content-length",
  "transfer-encoding",
  "keep-alive",
  "upgrade",
  "expect",
  "sec-fetch-mode",
];

function checkHeaderNames(headers: Record<string, string>, context: z.RefinementCtx): void {
  for (const name of Object.keys(headers)) {
    if (!RESERVED_HEADERS.includes(name.toLowerCase())) continue;
    const advice = name.toLowerCase() === "host" ? "Put the host in WARM_URL, or use x-forwarded-host" : "Remove it";
    context.addIssue({
      code: "custom",
      path: [name],
      message: `cannot be set, since the HTTP client owns it. ${advice}`,
    });
  }
}

const someConditions = conditions.refine((some) => Object.keys(some).length, "must name at least one path");

const warm = z
  .strictObject({
    headers: z
      .record(z.string().regex(/^[\w-]+$/), header)
      .superRefine(checkHeaderNames)
      .default({ authorization: "Bearer {token}" }),
    method: z.enum(["POST", "PUT", "GET"], 'must be "POST", "PUT" or "GET"').default("POST"),
    jwt: jwt.optional(),
    body: z.json().superRefine(checkPlaceholders).optional(),
    forced: fields.optional(),
    cached: path.optional(),
    expires: path.optional(),
    pending: someConditions.optional(),
    /**
     * Keeps `force` on the requests that poll a pending warm. It is for an application that joins a forced repeat to the
     * work under way, but would answer an unforced one with the old result.
     */
    force_repeats: z.boolean().optional(),
    done: conditions.optional(),
    failed: z.array(path).default(["error"]),
  })
  .refine(({ method, body }) => method !== "GET" || body === undefined, {
    path: ["body"],
    message: "cannot go with a GET. Put {query} or its fields into WARM_URL",
  })
  .refine(({ jwt, headers }) => !jwt || Object.values(headers).some((value) => value.includes("{token}")), {
    path: ["headers"],
    message: "must hold {token}, or the JWT of warm.jwt is never sent",
  })
  .refine(({ body, forced }) => !forced || isObject(body), {
    path: ["forced"],
    message: "needs a body that is an object",
  })
  .refine(({ cached, done }) => cached || done, {
    message:
      'needs `cached` (the path of the answer\'s true or false) or `done` (such as {"status": "ok"}), or a result cannot be told from a job that has only been started',
  });

const ttl = z.int().min(MIN_TTL_SECONDS).max(MAX_TTL_SECONDS);

const freshEntry = z
  .strictObject({
    when: someConditions.optional(),
    seconds: ttl.optional(),
    every: ttl.optional(),
    offset: z.int().optional(),
  })
  .refine(
    ({ seconds, every }) => seconds || every,
    "needs `seconds`, or `every` for a cache that is emptied on the clock",
  )
  .refine(({ every, offset }) => every || offset === undefined, { path: ["offset"], message: "needs `every`" });

const fresh = z.preprocess(
  (given) => (typeof given === "number" ? [{ seconds: given }] : given),
  z.array(freshEntry, { error: 'must be a number of seconds, or a list of {"when": …, "seconds": …} or {"every": …}' }),
);

const unchecked = z.strictObject({
  tag: z.strictObject({
    project: path,
    query: path,
    cache_hit: path.optional(),
    ours: conditions.default({}),
    only: conditions.default({}),
    ignore: conditions.default({}),
  }),
  shape_ignores: z.array(path).default([]),
  /** Where the query holds dates that may move with the day of asking. */
  dates: z.array(path).default([]),
  /** How long a result lasts: the first entry whose condition its request meets. */
  fresh: fresh.default([]),
  /** How to ask for a query. Commands that only read the log, such as `savings`, do not need it. */
  warm: warm.optional(),
});

/** Of a request's tags, only its project and its query are kept, so a TTL can depend on nothing else. */
function checkFreshPaths({ tag, fresh }: z.infer<typeof unchecked>, context: z.RefinementCtx): void {
  for (const [index, { when = {} }] of fresh.entries()) {
    for (const dotted of Object.keys(when)) {
      if (dotted === tag.project || isWithin(dotted, tag.query)) continue;
      const message = `"${dotted}" is neither the project ("${tag.project}") nor in the query ("${tag.query}")`;
      context.addIssue({ code: "custom", path: ["fresh", index, "when"], message });
    }
  }
}

const profile = unchecked
  .superRefine(checkFreshPaths)
  .refine(({ tag, warm }) => !warm || Object.keys(tag.ours).length, {
    path: ["tag", "ours"],
    message: "is required with `warm`, and must name a tag that only Forerunner's warms carry",
  });
export type Profile = z.infer<typeof profile>;
export type WarmProfile = z.infer<typeof warm>;

/** `source` names the profile in an error. */
export function checkProfile(source: string, document: unknown): Profile {
  const parsed = profile.safeParse(document, {
    error: ({ input }) => (input === undefined ? "is required" : undefined),
  });
  if (!parsed.success) throw new ConfigError(`${source}: ${describeIssues(parsed.error)}`);
  return parsed.data;
}

export function ttlDependsOnQuery({ fresh }: Profile): boolean {
  return fresh[0]?.when !== undefined;
}
