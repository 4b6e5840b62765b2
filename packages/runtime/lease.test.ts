import { expect, test } from "vitest";
import { usePostgres } from "../../test/support/use-postgres.ts";
import { LEASE, takeLease } from "./lease.ts";

const postgres = await usePostgres();
const take = () => takeLease({ now: () => postgres.time }, postgres.db, "sender");

test("a lease that is renewed stays its holder's", async () => {
  const lease = await take();
  postgres.advance(LEASE - 1);
  expect(await lease.renew()).toBe(true);
  postgres.advance(LEASE - 1);
  expect(await take()).toBeUndefined();
});

test("a holder whose lease has run out and been taken can neither renew nor release it", async () => {
  const first = await take();
  postgres.advance(LEASE);
  expect(await take()).toBeDefined();
  expect(await first.renew()).toBe(false);
  await first[Symbol.asyncDispose]();
  expect(await take()).toBeUndefined();
});
