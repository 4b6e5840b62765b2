// How the certificates of an ordinary PostgreSQL or Redis are verified.

import { readFileSync } from "node:fs";
import { type ConnectionOptions, getCACertificates } from "node:tls";
import * as z from "zod";
import { type Env, readConfig } from "../config.ts";
import { ConfigError, messageOf } from "../errors.ts";

/** `source` names the file in an error. */
export function readCertificates(source: string, file: string): string {
  try {
    const pem = readFileSync(file, "utf8");
    if (!pem.includes("-----BEGIN CERTIFICATE-----")) throw new Error(`${file} holds no certificate in PEM format`);
    return pem;
  } catch (error) {
    throw new ConfigError(`${source}: ${messageOf(error)}`);
  }
}

/** Trusts the public authorities, and any that STORES_CA names. A deploy reads that file into STORES_CA_PEM. */
export function verifiedTls(env: Env, ...more: string[]): ConnectionOptions {
  const { STORES_CA, STORES_CA_PEM } = readConfig(env, {
    STORES_CA: z.string().optional(),
    STORES_CA_PEM: z.string().optional(),
  });
  const own = [STORES_CA_PEM ?? (STORES_CA ? readCertificates("STORES_CA", STORES_CA) : []), more].flat();
  return { rejectUnauthorized: true, ca: own.length ? [...getCACertificates(), ...own] : undefined };
}

/** What to say of a certificate that was refused, or undefined for any other error. */
export function certificateProblem(error: unknown): string | undefined {
  const code = String(Object(error).code);
  if (!/CERT|^UNABLE_TO_(VERIFY|GET_ISSUER)/.test(code)) return undefined;
  return `its certificate could not be verified (${code}). Check the host's name; for a private authority, as RDS has, set STORES_CA to its PEM file`;
}
