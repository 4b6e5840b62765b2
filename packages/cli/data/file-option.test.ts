import { expect, onTestFinished, test } from "vitest";
import "../commands/evidence.ts";
import "../commands/local.ts";
import "../commands/savings.ts";
import "../commands/try.ts";
import { program } from "../program.ts";

const FILE_OPTIONS = program.commands.flatMap((command) =>
  command.options.filter(({ flags }) => flags.includes("<FILE>")).map(({ long }) => [command.name(), long]),
);

/** Parses a command's options, and runs nothing. */
function parse(name: string, args: string[]) {
  const command = program.commands.find((one) => one.name() === name);
  command.saveStateBeforeParse();
  onTestFinished(() => command.restoreStateBeforeParse());
  command.parseOptions(args);
  return command.opts();
}

test.each(FILE_OPTIONS)("%s refuses %s twice", (name, flag) => {
  expect(() => parse(name, [flag, "a.csv", `${flag}=b.csv`])).toThrow(
    `${flag} takes one file, and was given both a.csv and b.csv`,
  );
});

test("an empty path is not taken for no file", () => {
  expect(() => parse("try", ["--events", ""])).toThrow("--events needs the path of a file");
});

test("each option keeps its own file", () => {
  expect(parse("try", ["--events", "a.csv", "--projects", "b.csv"])).toEqual({ events: "a.csv", projects: "b.csv" });
});
