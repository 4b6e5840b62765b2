import sql from "sql-template-tag";
import { expect, test } from "vitest";
import { useWorld } from "../../test/support/use-world.ts";

const world = await useWorld({ readsClickHouse: false });
const list = async (query = "") => (await world.api("GET", `/projects${query}`)).body;

test("the pages give each project once, by id, whatever characters the ids have", async () => {
  const ids = ["1", "10", "2", "a&b=c", "é/?", "😀"];
  await world.addProjects(...ids.toReversed());
  const pages = [await list("?limit=2")];
  while (pages.at(-1).next_cursor) pages.push(await list(`?limit=2&cursor=${pages.at(-1).next_cursor}`));
  expect(pages.map(({ projects }) => projects.map(({ id }) => id))).toEqual([
    ids.slice(0, 2),
    ids.slice(2, 4),
    ids.slice(4),
  ]);
});

test("a project is listed with what was stored of it", async () => {
  const stored = {
    id: "a",
    name: "Shop",
    parent_id: null,
    ingested_event: true,
    ai_approved: false,
    set_up: true,
    last_engaged_at: "2026-03-01T00:00:00.000Z",
    last_member_login_at: null,
    last_seen_at: "2026-03-02T00:00:00.000Z",
  };
  await world.api("PUT", "/projects", [stored]);
  expect(await list()).toEqual({ projects: [{ ...stored, status: "empty", generated_at: null }], next_cursor: null });
});

test("`status` picks the projects that have it, and a child has its root's", async () => {
  await world.addProjects("quiet", { id: "child", parent_id: "quiet" }, "other");
  await world.db.run(sql`update projects set status = 'low_activity' where id = 'quiet'`);
  expect((await list("?status=low_activity")).projects.map(({ id }) => id)).toEqual(["child", "quiet"]);
});

test.each(["limit=0", "limit=1001", "status=busy", "cursor=a b", "cursor=AA"])(
  "%s is refused by name",
  async (query) => {
    expect(await world.api("GET", `/projects?${query}`)).toEqual({
      status: 400,
      body: { error: expect.stringContaining(query.split("=")[0]) },
    });
  },
);
