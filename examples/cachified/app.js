// A stand-in for your application. It has no sign-in and believes the URL, so it listens only on this machine.
import { serve } from "@hono/node-server";
import { Hono } from "hono";
import { dataChanged, getReport, handleWarm } from "./cache.js";

const app = new Hono();
app.post("/internal/warm", (c) => handleWarm(c.req.raw));
app.get("/reports/:tenant/:role", async (c) => c.json(await getReport(c.req.param(), c.req.query())));
app.post("/changed/:tenant", async (c) => c.json({ id: await dataChanged(c.req.param("tenant")) }));
app.onError((error, c) => c.json({ error: error.message }, 500));

const port = Number(process.env.PORT ?? 8090);
serve({ fetch: app.fetch, hostname: "127.0.0.1", port }, (address) => console.log(`Listening on ${address.port}`));
