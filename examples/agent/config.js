// The environment, checked once at the start.
import * as z from "zod";

const address = z.url({ protocol: /^https?$/ });
const price = z.string().trim().min(1).pipe(z.coerce.number().min(0));

const { data, error } = z
  .object({
    SCAN_SECRET: z.string().min(1),
    CLICKHOUSE_URL: address,
    MODEL_URL: address,
    MODEL: z.string().min(1),
    MODEL_API_KEY: z.string().optional(),
    // No defaults: with a wrong price, Forerunner's daily budget would not hold.
    INPUT_USD_PER_MILLION: price,
    OUTPUT_USD_PER_MILLION: price,
    MAX_OUTPUT_TOKENS: z.coerce.number().int().positive().default(4000),
    MODEL_TIMEOUT_SECONDS: z.coerce.number().int().positive().default(120),
    HOST: z.string().min(1).default("127.0.0.1"),
    PORT: z.coerce.number().int().min(1).max(65_535).default(8080),
  })
  .safeParse(process.env);

if (error) {
  console.error(`These environment variables are missing or wrong:\n${z.prettifyError(error)}`);
  process.exit(1);
}

export const config = data;
