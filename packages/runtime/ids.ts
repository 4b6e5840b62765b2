import * as z from "zod";

/** Text that Postgres can hold. */
export const storableText = z
  .string()
  .refine((text) => text.isWellFormed() && !text.includes("\0"), "must be valid Unicode with no NUL character");

/** Integers are accepted, and are the same id as their digits. */
export const projectId = z.preprocess(
  (id) => (Number.isSafeInteger(id) ? String(id) : id),
  storableText.min(1, "must not be empty").max(128, "must be at most 128 characters"),
);

/** A URL resolves "." and ".." away, so no route could name such a project. */
export const newProjectId = projectId.refine((id) => id !== "." && id !== "..", 'must not be "." or ".."');
