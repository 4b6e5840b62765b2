import type { Sql } from "sql-template-tag";

/** Sends statements to Postgres, one way or another. It throws only `PostgresFailure`. */
export interface PostgresDriver {
  query(statement: Sql, limitMs: number): Promise<unknown[]>;
  /** At the level "read committed". Gives the last statement's rows. */
  transact(statements: Sql[], limitMs: number): Promise<unknown[]>;
}

export class PostgresFailure extends Error {
  /** Postgres's own code, if it refused the statement. */
  readonly code: string | undefined;
  /** The request or its answer was lost on the way. Postgres did not refuse it, and our time for it has not run out. */
  readonly isDropped: boolean;

  constructor(problem: string, { code, isDropped = false }: { code?: string; isDropped?: boolean } = {}) {
    super(problem);
    this.code = code;
    this.isDropped = isDropped;
  }
}
