// Each server gets a front that speaks TLS, with a certificate of our own making for the name "localhost".
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { TLSSocket } from "node:tls";
import sql from "sql-template-tag";
import { afterAll, afterEach, expect, test } from "vitest";
import { connectPostgres } from "../../packages/runtime/postgres.ts";
import { connectRedis } from "../../packages/runtime/redis.ts";
import { closeConnections } from "../../packages/runtime/stores/connections.ts";

const dir = mkdtempSync(join(tmpdir(), "forerunner-"));
const [KEY, CERT] = [join(dir, "key.pem"), join(dir, "cert.pem")];
const making = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost";
execFileSync("openssl", [...making.split(" "), "-keyout", KEY, "-out", CERT], { stdio: "ignore" });
afterEach(closeConnections);
afterAll(() => rmSync(dir, { recursive: true }));

async function behindTls(address: string) {
  const url = new URL(address);
  const port = Number(url.port);
  const server = createServer(async (socket) => {
    // A client of Postgres first asks, in plain text, whether there is TLS.
    if (url.protocol === "postgres:") await once(socket, "data").then(() => socket.write("S"));
    const secure = new TLSSocket(socket, { isServer: true, key: readFileSync(KEY), cert: readFileSync(CERT) });
    const inner = connect(port, "127.0.0.1");
    for (const end of [secure, inner]) end.on("error", () => {}).on("close", () => [secure.destroy(), inner.destroy()]);
    secure.pipe(inner).pipe(secure);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  url.port = server.address().port;
  return (host: string) => url.href.replace("127.0.0.1", host).replace("redis:", "rediss:");
}

const [postgres, redis] = await Promise.all([process.env.TEST_POSTGRES_URL, process.env.TEST_REDIS_URL].map(behindTls));
const outcome = (work: Promise<unknown>) =>
  work.then(
    () => "connects",
    ({ message }) => message,
  );
const REFUSED = /certificate could not be verified.*STORES_CA/;

test.each(
  [
    ["localhost", "sslmode=require", {}, REFUSED],
    ["localhost", "sslmode=verify-full", {}, REFUSED],
    ["localhost", "sslmode=verify-full", { STORES_CA: CERT }, /connects/],
    ["localhost", "sslmode=require", { STORES_CA_PEM: readFileSync(CERT, "utf8") }, /connects/],
    ["localhost", `sslmode=verify-full&sslrootcert=${CERT}`, {}, /connects/],
    ["127.0.0.1", "sslmode=verify-full", { STORES_CA: CERT }, REFUSED],
    ["127.0.0.1", "sslmode=verify-ca", { STORES_CA: CERT }, /connects/],
  ].map((row) => [row[0], row[1].replace(dir, ""), Object.keys(row[2]), ...row.slice(1)]),
)("Postgres at %s with %s and %j", async (host, _, __, options, env, expected) => {
  const db = connectPostgres({ ...env, DATABASE_URL: `${postgres(host)}?${options}` });
  expect(await outcome(db.run(sql`select`))).toMatch(expected);
});

test("a Postgres with no TLS is not spoken to in plain text unless that is asked for", async () => {
  const db = connectPostgres({ DATABASE_URL: `${process.env.TEST_POSTGRES_URL}?sslmode=require` });
  expect(await outcome(db.run(sql`select`))).toMatch(/offers no TLS/);
});

test("Redis's certificate is verified, by its authority and by its name", async () => {
  const outcomes = await Array.fromAsync(
    [
      { REDIS_URL: redis("localhost") },
      { REDIS_URL: redis("127.0.0.1"), STORES_CA: CERT },
      { REDIS_URL: redis("localhost"), STORES_CA: CERT },
    ],
    (env) => outcome(connectRedis(env).get("a")),
  );
  expect(outcomes).toEqual([expect.stringMatching(REFUSED), expect.stringMatching(REFUSED), "connects"]);
});

test("a file with no certificate is refused", () => {
  expect(() => connectRedis({ REDIS_URL: redis("localhost"), STORES_CA: KEY })).toThrow(
    /STORES_CA: .* holds no certificate/,
  );
});
