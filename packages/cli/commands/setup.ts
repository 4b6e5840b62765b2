import { fileError, openFile } from "../../files/read.ts";
import { hasPostgresQueues, migrateJobQueue } from "../../hosts/serve/job-queue.ts";
import { counted } from "../../presentation/words.ts";
import { migrate } from "../../runtime/migrate.ts";
import { connectPostgres } from "../../runtime/postgres.ts";
import { readJsonFile } from "../../runtime/text-files.ts";
import { rangeOf, type Settings, shortName } from "../../settings/settings.ts";
import { editSettings, importSettings, readSettings } from "../../settings/store.ts";
import { withLongNames } from "../../warming/settings.ts";
import { parseAssignments } from "../assignments.ts";
import type { Cli } from "../cli.ts";
import { showAnswer } from "../data/answer.ts";
import { importProjects, projectsFile } from "../data/projects-file.ts";
import { incompleteAmong } from "../data/reading.ts";
import { type Block, table } from "../output.ts";
import { describeRollups, mergeRollups } from "../rollups.ts";
import { stageHost } from "../stage.ts";

export function addMigrate(cli: Cli): void {
  cli.program
    .command("migrate")
    .description("create or upgrade the tables in Postgres")
    .action(async () => {
      const host = stageHost(cli);
      const { env } = host;
      const applied = await migrate(connectPostgres(env));
      const hasQueues = hasPostgresQueues(env);
      if (hasQueues) await migrateJobQueue(env);
      const rollup = await mergeRollups(cli, host);
      cli.show({ applied, rollup }, () => [
        applied.length ? `Applied ${applied.join(", ")}.` : "Postgres is up to date.",
        hasQueues && "It has the queues and the schedules for `forerunner serve`.",
        ...describeRollups(rollup),
      ]);
    });
}

export function addProjects(cli: Cli): void {
  cli.program
    .command("projects")
    .description("manage projects")
    .command("import <FILE>")
    .description("add or update projects from CSV, TSV, JSON Lines or Parquet; one bad row stops the whole import")
    .action(async (path) => {
      const host = stageHost(cli);
      const db = connectPostgres(host.env);
      const file = await openFile(path, projectsFile);
      const imported = await importProjects(cli, db, file, host.now());
      const gaps = { leftOut: [], incomplete: incompleteAmong(file) };
      showAnswer(cli, gaps, { imported }, () => [`Imported ${counted(imported, "project")}.`]);
    });
}

function changesBetween(before: Settings, after: Settings): { key: string; from: unknown; to: unknown }[] {
  const earlier = withLongNames<unknown>(before);
  return Object.entries(withLongNames<unknown>(after))
    .map(([key, to]) => ({ key, from: earlier[key], to }))
    .filter(({ from, to }) => JSON.stringify(from) !== JSON.stringify(to));
}

function describeChanges(changes: ReturnType<typeof changesBetween>): Block {
  return changes.length
    ? changes.map(({ key, from, to }) => `${shortName(key)}: ${JSON.stringify(from)} -> ${JSON.stringify(to)}`)
    : "Nothing changed.";
}

function readPayload(path: string): unknown {
  try {
    return readJsonFile(path, 10_000_000);
  } catch (error) {
    throw fileError(path, error);
  }
}

export function addSettings(cli: Cli): void {
  const settings = cli.program.command("settings").description("show or change the settings");

  settings
    .command("get")
    .description("show each setting's value, and the values that it allows")
    .action(async () => {
      const values = withLongNames<unknown>(await readSettings(connectPostgres(stageHost(cli).env)));
      cli.show(values, () => [
        table(
          ["key", "value", "allowed"],
          Object.entries(values).map(([key, value]) => [shortName(key), JSON.stringify(value), rangeOf(key)]),
        ),
      ]);
    });

  settings
    .command("set <KEY=VALUE...>")
    .description("change settings, such as MIN_CHANCE=0.1; KEY+=ID adds an id to a list, and KEY-=ID removes one")
    .action(async (assignments) => {
      const db = connectPostgres(stageHost(cli).env);
      const { before, after } = await editSettings(db, (stored) => parseAssignments(assignments, stored));
      const changed = changesBetween(before, after);
      cli.show({ changed }, () => [describeChanges(changed)]);
    });

  settings
    .command("import <FILE>")
    .description("load settings from JSON: the output of `settings get --json`, or PostHog's feature flag payload")
    .action(async (path) => {
      const payload = readPayload(path);
      const db = connectPostgres(stageHost(cli).env);
      const before = await readSettings(db);
      const { settings: after, notes } = await importSettings(db, payload);
      const changed = changesBetween(before, after);
      cli.show({ changed, notes }, () => [describeChanges(changed), notes.length > 0 && notes]);
    });
}
