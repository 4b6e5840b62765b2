import { connectPostgres } from "../../runtime/postgres.ts";
import { readSettings } from "../../settings/store.ts";
import { connectSelecting } from "../../warming/select/make-selection.ts";
import type { Cli } from "../cli.ts";
import { describeSelection, fetchSelection, selectionJson } from "../selection.ts";
import { stageHost } from "../stage.ts";

export function addSelection(cli: Cli): void {
  cli.program
    .command("selection")
    .description("show the queries that are worth warming")
    .option("--refresh", "make a new selection, even if the cached one is fresh")
    .action(async ({ refresh }) => {
      const host = stageHost(cli);
      const settings = await readSettings(connectPostgres(host.env));
      const selection = await fetchSelection(cli, connectSelecting(host), settings, refresh);
      const { entries, ...about } = selection;
      cli.show({ ...about, selection: selectionJson(entries) }, () => describeSelection(selection, settings));
    });
}
