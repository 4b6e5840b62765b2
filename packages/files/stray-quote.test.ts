import { expect, test } from "vitest";
import { read, readEvents } from "../../test/support/files.ts";
import { eventsFile } from "../cli/data/events-file.ts";
import { untaggedLogFile } from "../cli/data/log-file.ts";
import { projectsFile } from "../cli/data/projects-file.ts";

const AT = "2026-12-19 10:00:00";
const EVENTS = "team_id,timestamp,event";

test.each([
  ["many lines later", eventsFile(), `${EVENTS}\n1,${AT},"best\n${`2,${AT},view\n`.repeat(9000)}3,${AT},27"\n`, 2],
  ["on the next line", eventsFile(), `${EVENTS}\n1,${AT},view\n1,${AT},"best\n2,${AT},27"\n`, 3],
  ["by a cell that is properly quoted", eventsFile(), `${EVENTS}\n1,${AT},"best\n2,${AT},view\n3,${AT},"sale"\n`, 2],
  ["after a line with a comma too many", eventsFile(), `${EVENTS}\n1,${AT},"a, b\n2,${AT},view\n3,${AT},27"\n`, 2],
  ["in the first column", eventsFile(), `event,team_id,timestamp\n"best,acme,${AT}\n27",globex,${AT}\n`, 2],
  ["among semicolons", eventsFile(), `team_id;event;timestamp\r\n1;"best;${AT}\r\n2;27";${AT}\r\n`, 2],
  ["after it opened in the header", eventsFile(), `team_id,timestamp,"event\n1,${AT},view\n2,${AT},27"\n`, 1],
  ["among projects", projectsFile, 'id,name\nacme,"Acme\nglobex,Globex\nscreens,27"\n', 2],
])("a stray quote in a CSV that is closed %s is refused with its line", async (_, kind, table, line) => {
  await expect(read(kind, table)).rejects.toThrow(`line ${line}: a quote opens here and closes on a later line`);
});

test.each(["Colours:\nred, green, blue", "a, b, c\nd, e, f\ng, h, i", "one\n\ntwo", "a, b\nc"])(
  "the cell %j is read, in any column",
  async (name) => {
    const expected = [["1", Date.parse(`${AT}Z`), name]];
    expect(await readEvents(`${EVENTS}\n1,${AT},"${name}"\n`)).toEqual(expected);
    expect(await readEvents(`event,team_id,timestamp\n"${name}",1,${AT}\n`)).toEqual(expected);
    expect(await readEvents(`team_id,event,timestamp\n1,"${name}",${AT}\n`)).toEqual(expected);
  },
);

test.each([
  "SELECT\n  day,\n  page,\n  count()\nFROM hits GROUP BY 1, 2",
  "SELECT day\n  , page\n  , count() FROM hits",
  "SELECT count()\nFROM hits\nWHERE day IN (\n  '2026-12-19',\n  '2026-12-20'\n)",
])("SQL whose lines have as many commas as the header is read: %#", async (query) => {
  const [row] = await read(untaggedLogFile("site_id"), `event_time,query\n${AT},"${query}"\n`);
  expect(row.untagged.query).toBe(query);
});

test("a project's name may hold an address", async () => {
  const [{ project }] = await read(projectsFile, 'id,name\n1,"Acme\nBerlin, Germany"\n');
  expect(project.name).toBe("Acme\nBerlin, Germany");
});
