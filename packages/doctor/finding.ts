export interface Finding {
  status: "ok" | "warn" | "fail";
  detail: string;
  fix?: string;
}

/** One thing to check. If `run` throws, the check fails, and `fix` is shown as what to do. */
export interface Probe {
  name: string;
  fix: string;
  /** Not run if the probe of this name did not pass. */
  needs?: string;
  run(): Promise<Finding>;
}

export const ok = (detail: string): Finding => ({ status: "ok", detail });
export const warn = (detail: string, fix: string): Finding => ({ status: "warn", detail, fix });
export const fail = (detail: string, fix?: string): Finding => ({ status: "fail", detail, fix });
