// Deploy configuration that is no secret. SST loads it from `.env.<stage>`.
import * as z from "zod";
import { concurrencyOf } from "../packages/runtime/concurrency.ts";
import { readConfig } from "../packages/runtime/config.ts";

const list = z
  .string()
  .transform((text) => text.split(",").map((id) => id.trim()))
  .optional();

const options = readConfig(process.env, {
  API_CONCURRENCY: z.coerce.number().int().min(0).max(1000).optional(),
  VPC_STORES: z.stringbool().default(false),
  VPC_SUBNETS: list,
  VPC_SECURITY_GROUPS: list,
});
const { VPC_SUBNETS: privateSubnets, VPC_SECURITY_GROUPS: securityGroups } = options;
if (!privateSubnets !== !securityGroups) throw new Error("Set both VPC_SUBNETS and VPC_SECURITY_GROUPS, or neither.");
if (options.VPC_STORES && !privateSubnets) throw new Error("VPC_STORES needs VPC_SUBNETS and VPC_SECURITY_GROUPS.");

export const CONCURRENCY = concurrencyOf(process.env);

/** For the functions that call ClickHouse, the agent or the application, any of which may be private. */
export const vpc = privateSubnets && securityGroups && { privateSubnets, securityGroups };

/** For the API and the planner, which call nothing private but the stores. */
export const storesVpc = options.VPC_STORES ? vpc : undefined;

/** Nothing else bounds the API's connections to an ordinary Postgres. Neon is reached over HTTP, so there the default is no limit. */
export const apiConcurrency = options.API_CONCURRENCY ?? (options.VPC_STORES ? 20 : 0);

export const service = `${$app.name}-${$app.stage}`;
