import type { z } from "zod";

/** The caller asked for something wrong or not allowed. `status` is how the API answers it. */
export class InputError extends Error {
  override name = "InputError";
  readonly status: 400 | 401 | 403 | 404 | 409 | 413 | 422 | 429;

  constructor(message: string, status: InputError["status"] = 400) {
    super(message);
    this.status = status;
  }
}

/** The caller has used up a limit, and may try again after so many seconds. */
export class LimitError extends InputError {
  readonly retryAfterSeconds: number;

  constructor(message: string, retryAfterSeconds: number) {
    super(message, 429);
    this.retryAfterSeconds = retryAfterSeconds;
  }
}

/** A variable or secret is missing or malformed. */
export class ConfigError extends Error {
  override name = "ConfigError";
}

/** A service that we depend on failed. The message is safe to log: it holds no secret and no tenant's query. */
export class ServiceError extends Error {
  override name = "ServiceError";
  readonly problem: string;
  readonly code: string | undefined;

  constructor(service: string, problem: string, code?: string) {
    super(`${service}: ${problem}`);
    this.problem = problem;
    this.code = code;
  }
}

/** A read reached ClickHouse's limit on time or memory. A second try would cost as much, and end the same way. */
export class OverLimitError extends ServiceError {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Why a request got no answer, without the address, which may carry a credential. */
export function networkProblem(error: unknown): string {
  const { code, name, cause } = Object(error) as { code?: unknown; name?: string; cause?: unknown };
  if (typeof code === "string") return `no answer (${code})`;
  if (name === "TimeoutError") return "no answer in time";
  return cause ? networkProblem(cause) : "no usable answer";
}

export function describeIssues(error: z.ZodError): string {
  return error.issues
    .slice(0, 5)
    .map(({ path, message }) => (path.length ? `${path.join(".")}: ${message}` : message))
    .join("; ");
}

/** Runs every step even if an earlier one fails, then throws the first failure. */
export async function attemptAll(...steps: (() => Promise<unknown>)[]): Promise<void> {
  const failures: unknown[] = [];
  for (const step of steps) await step().catch((error) => failures.push(error));
  if (failures.length) throw failures[0];
}
