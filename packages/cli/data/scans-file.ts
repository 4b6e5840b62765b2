import { asCount, isBlank } from "../../files/cells.ts";
import type { FileKind, OpenedFile } from "../../files/read.ts";
import { type LeftOut, leftOutOf } from "../../presentation/left-out.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { type History, importedHistory, type ScanRecord } from "../../suggestions/evidence/history.ts";
import { asIdOrNull, batchesOf, MB, ownNames, type Reporter, remarkOn, withinDateTime } from "./reading.ts";

/** A scan that belongs to no project is null. */
export const scansFile: FileKind<ScanRecord | null> = {
  names: { project_id: ["project_id", "team_id"], ...ownNames("scanned_at", "items", "scouts_created") },
  required: ["project_id", "scanned_at", "items"],
  maxRows: 5_000_000,
  maxBytes: 500 * MB,
  convert(row) {
    const project_id = row.read("project_id", asIdOrNull);
    const scan = {
      scanned_at: new Date(withinDateTime(row.time("scanned_at"))),
      items: row.read("items", asCount),
      scouts_created: row.read("scouts_created", isBlank) ? 0 : row.read("scouts_created", asCount),
    };
    return project_id === null ? null : { project_id, ...scan };
  },
};

export async function readScans(
  reporter: Reporter,
  db: Postgres,
  file: OpenedFile<ScanRecord | null>,
): Promise<{ history: History; leftOut: LeftOut[] }> {
  let noProject = 0;
  async function* records(): AsyncGenerator<ScanRecord> {
    for await (const batch of batchesOf(reporter, file)) {
      for (const record of batch) {
        if (record) yield record;
        else noProject++;
      }
    }
  }
  const history = await importedHistory(db, records());
  remarkOn(reporter, file, { onIgnored: true });
  return { history, leftOut: leftOutOf(file.path, { "with no project id": noProject }) };
}
