import { expect, test } from "vitest";
import { useWorld } from "../../../test/support/use-world.ts";
import { DAY } from "../../runtime/time.ts";

const world = await useWorld();

async function scan(...events: Parameters<typeof world.addEvents>) {
  await world.addProjects("a");
  await world.addEvents(...events);
  await world.enable({ team_allowlist: ["a"] });
  await world.tick(["check", "scan"]);
  const { body } = await world.api("GET", "/projects/a/suggestions");
  return { ...body, reasons: Object.fromEntries(body.items.map((item) => [item.title, item.why_here])) };
}
const stream = (name: string, count: number, days = 14) => world.activity("a", count, days, name);

test("a shop is offered purchases and its volume, from one read", async () => {
  const { reasons } = await scan(stream("$pageview", 5600), stream("Order Completed", 350));
  expect(reasons).toEqual({
    "Catch drops in purchases": expect.stringContaining('"Order Completed" arrived 350 times on 14 days'),
    'Alarm on the volume of "$pageview"': expect.stringContaining("5,600 times"),
  });
  expect(world.reads()).toHaveLength(1);
});

test("a SaaS product is offered sign-ups and the event that stopped", async () => {
  const stopped = stream("export_finished", 240, 8).map(([id, time, name]) => [id, time - 6 * DAY, name]);
  const { reasons } = await scan(stream("userSignedUp", 84), stopped);
  expect(reasons).toEqual({
    "Catch drops in sign-ups": expect.stringContaining("84 times"),
    'Find out why "export_finished" stopped': expect.stringContaining("240 times on 8 days, then not for 6 days"),
  });
});

test("a crashing app is offered errors, and a failed purchase is no purchase", async () => {
  const { reasons } = await scan(
    stream("$exception", 450, 5),
    stream("purchase_failed", 40, 5),
    stream("terror_level", 30, 2),
  );
  expect(reasons).toEqual({ "Catch spikes in errors": expect.stringMatching(/450 times.*40 times on 5 days\.$/) });
});

test.each([0, 12])("%i test events get nothing, and the notes say why", async (count) => {
  expect(await scan(stream("test_error", count, 2))).toMatchObject({
    status: "empty",
    items: [],
    notes: expect.stringContaining(`${count} events`),
  });
});

test("a table with no name column still gets a volume alarm", async () => {
  world.configure({ EVENTS_NAME_COLUMN: "none" });
  expect(Object.keys((await scan(stream("ignored", 1000))).reasons)).toEqual(["Alarm on the volume of events"]);
});

test("any event name makes a valid item", async () => {
  expect((await scan(stream(`<b>\0${"😀".repeat(300)}`, 1000))).items).toHaveLength(1);
});
