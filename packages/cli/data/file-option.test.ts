import { expect, test } from "vitest";
import { forerunner } from "../../../test/support/cli.ts";

const help = async (...command: string[]) => (await forerunner([...command, "--help"])).stdout;
const commands = (await help()).split("Commands:")[1].match(/(?<=^ {2})[a-z]+/gm);
const FILE_OPTIONS = (
  await Array.fromAsync(commands, async (name) =>
    ((await help(name)).match(/--[a-z-]+(?= <FILE>)/g) ?? []).map((flag) => [name, flag]),
  )
).flat();

test("the help shows the options that take a file", () => {
  expect(FILE_OPTIONS).toEqual(
    expect.arrayContaining([
      ["try", "--events"],
      ["report", "--out"],
    ]),
  );
});

test.each(FILE_OPTIONS)("%s refuses %s twice", async (name, flag) => {
  expect(await forerunner([name, flag, "a.csv", `${flag}=b.csv`])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining(`${flag} takes one file, and was given both a.csv and b.csv`),
  });
});

test("an empty path is not taken for no file", async () => {
  expect((await forerunner(["try", "--events", ""])).stderr).toContain("--events needs the path of a file");
});
